use fastrand::Rng;
use vorpal_bunny_client::consume::Patterns;

fn by_definition(pattern: &[&str], key: &[&str]) -> bool {
    match pattern {
        [] => key.is_empty(),
        ["#", rest @ ..] => (0..=key.len()).any(|taken| by_definition(rest, &key[taken..])),
        [word, rest @ ..] => {
            key.first().is_some_and(|first| ["*", first].contains(word)) && by_definition(rest, &key[1..])
        }
    }
}

fn random_words(rng: &mut Rng) -> Vec<&'static str> {
    let words: Vec<_> = (0..rng.usize(..5)).map(|_| rng.choice(["a", "b", "", "*", "#", "a*"]).unwrap()).collect();
    if words == [""] { Vec::new() } else { words }
}

#[test]
fn the_tree_agrees_with_the_definition() {
    let (mut rng, mut tree) = (Rng::with_seed(5), Patterns::default());
    let patterns: Vec<_> = (0..200).map(|_| random_words(&mut rng)).collect();
    patterns.iter().for_each(|pattern| tree.add(pattern.join(".").as_bytes()));
    for key in (0..500).map(|_| random_words(&mut rng)) {
        let expected: Vec<_> = (0..patterns.len()).filter(|number| by_definition(&patterns[*number], &key)).collect();
        assert_eq!(tree.matching(key.join(".").as_bytes()), expected, "{key:?}");
    }
}

#[test]
fn many_hashes_do_not_backtrack() {
    let mut tree = Patterns::default();
    tree.add(("#.a.".repeat(60) + "b").as_bytes());
    assert!(tree.matching(("a.".repeat(120) + "c").as_bytes()).is_empty());
    assert_eq!(tree.matching(("a.".repeat(120) + "b").as_bytes()), [0]);
}
