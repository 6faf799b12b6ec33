//! What reaches the encoder, which is most of a decision's time.

use crate::{
    encoders::{embeddings, remote},
    support::*,
};

#[tokio::test]
async fn no_turn_of_a_conversation_is_encoded_twice() {
    let gateway = Gateway::start(ASSISTANT).await;
    let encoded = async || gateway.metric("encoded_requests_total", &[]).await;
    gateway.expect(ask("is a storm coming"), "weather/semantic").await;
    assert_eq!(encoded().await, 1.0);

    let mut turns = vec!["is a storm coming"];
    for follow_up in ["and on Sunday?", "what about Porto?", "really?"] {
        turns.extend(["Maybe.", follow_up]);
        gateway.decide(dialogue(&turns)).await;
    }
    assert!((4.0..=5.0).contains(&encoded().await), "each follow-up once, and the assistant's reply at most once");
}

#[tokio::test]
async fn no_word_of_a_long_message_is_encoded_twice_even_with_the_caches_off() {
    let backend = Backend::start(embeddings).await;
    let config = remote(&backend).replace("routing:", "routing:\n  cache_size: '0'");
    assert!(config.contains("cache_size"));
    let gateway = Gateway::start(&format!("{config}  - {{preset: code, reply: x}}\n")).await;
    // The number of words, of words in a sentence, and of sentences in a paragraph.
    for (length, sentence, paragraph) in [(20, 9, 9), (40, 12, 2), (60, 14, 9), (70, 99, 9), (300, 11, 6), (300, 7, 2)]
    {
        let words = (1..=length).map(|at| match at {
            _ if at % (sentence * paragraph) == 0 => format!("w{at}.\n\n"),
            _ if at % sentence == 0 => format!("w{at}. "),
            _ => format!("w{at} "),
        });
        let before = backend.calls().len();
        gateway.decide(ask(&words.collect::<String>())).await;
        let inputs = backend.calls()[before..].iter().map(|call| call.json()["input"].clone()).collect::<Vec<_>>();
        let texts = inputs.iter().flat_map(|input| input.as_array().unwrap()).map(|text| text.as_str().unwrap());
        let read: Vec<&str> = texts.flat_map(str::split_whitespace).map(|word| word.trim_end_matches('.')).collect();
        let unique: std::collections::HashSet<&str> = read.iter().copied().collect();
        assert_eq!(unique.len(), read.len(), "{inputs:?}");
        assert!(unique.contains("w1") && unique.contains(&*format!("w{length}")), "{inputs:?}");
    }
}
