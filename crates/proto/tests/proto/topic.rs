use proptest::collection::vec;
use proptest::prelude::*;
use vorpal_bunny_proto::topic::Patterns;

use crate::generate::{self, seeded};

fn by_definition(pattern: &[&str], key: &[&str]) -> bool {
    match pattern {
        [] => key.is_empty(),
        ["#", rest @ ..] => (0..=key.len()).any(|taken| by_definition(rest, &key[taken..])),
        [word, rest @ ..] => {
            key.first().is_some_and(|first| ["*", first].contains(word)) && by_definition(rest, &key[1..])
        }
    }
}

fn words() -> impl Strategy<Value = Vec<&'static str>> {
    generate::words(&["a", "b", "", "*", "#", "a*"], 4).prop_map(|words| if words == [""] { Vec::new() } else { words })
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_tree_agrees_with_the_definition(patterns in vec(words(), 0..100), key in words()) {
        let mut tree = Patterns::default();
        patterns.iter().for_each(|pattern| tree.add(pattern.join(".").as_bytes()));
        let expected: Vec<_> = (0..patterns.len()).filter(|number| by_definition(&patterns[*number], &key)).collect();
        assert_eq!(tree.matching(key.join(".").as_bytes()), expected);
    }
}

#[test]
fn many_hashes_do_not_backtrack() {
    let mut tree = Patterns::default();
    tree.add(("#.a.".repeat(60) + "b").as_bytes());
    assert!(tree.matching(("a.".repeat(120) + "c").as_bytes()).is_empty());
    assert_eq!(tree.matching(("a.".repeat(120) + "b").as_bytes()), [0]);
}
