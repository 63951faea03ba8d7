//! Matches routing keys as a topic exchange does, in time that follows the key and not the patterns.

use std::collections::HashMap;

#[derive(Default)]
struct Node {
    words: HashMap<Vec<u8>, usize>,
    star: Option<usize>,
    hash: Option<usize>,
    /// Reached through `#`, so it takes any further word.
    repeats: bool,
    patterns: Vec<usize>,
}

/// A tree of patterns' words. Patterns are numbered from 0 as they are added.
pub struct Patterns {
    nodes: Vec<Node>,
    count: usize,
}

impl Default for Patterns {
    fn default() -> Self {
        Self { nodes: vec![Node::default()], count: 0 }
    }
}

impl Patterns {
    pub fn add(&mut self, pattern: &[u8]) {
        let mut at = 0;
        for word in words(pattern) {
            let (new, node) = (self.nodes.len(), &mut self.nodes[at]);
            at = *match word {
                b"*" => node.star.get_or_insert(new),
                b"#" => node.hash.get_or_insert(new),
                _ => node.words.entry(word.to_vec()).or_insert(new),
            };
            if at == new {
                self.nodes.push(Node { repeats: word == b"#", ..Node::default() });
            }
        }
        self.nodes[at].patterns.push(self.count);
        self.count += 1;
    }

    /// The numbers of the patterns that match, rising.
    pub fn matching(&self, routing_key: &[u8]) -> Vec<usize> {
        let (mut reached, mut next) = (Vec::new(), Vec::new());
        self.enter(Some(0), &mut reached);
        for word in words(routing_key) {
            for at in reached.drain(..) {
                let node = &self.nodes[at];
                for step in [node.words.get(word).copied(), node.star, node.repeats.then_some(at)] {
                    self.enter(step, &mut next);
                }
            }
            next.sort_unstable();
            next.dedup();
            std::mem::swap(&mut reached, &mut next);
        }
        next.extend(reached.iter().flat_map(|at| &self.nodes[*at].patterns));
        next.sort_unstable();
        next
    }

    /// `#` also matches no word, so entering a node enters those that follow it.
    fn enter(&self, node: Option<usize>, reached: &mut Vec<usize>) {
        reached.extend(std::iter::successors(node, |at| self.nodes[*at].hash));
    }
}

/// The empty key has no words, not one empty word.
fn words(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|byte| *byte == b'.').skip(key.is_empty().into())
}
