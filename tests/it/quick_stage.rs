//! The stage that runs no transformer, seen through how many texts reach the encoder.

use crate::support::*;

#[tokio::test]
async fn clear_cases_skip_the_transformer_and_no_turn_is_encoded_twice() {
    let gateway = Gateway::start(ASSISTANT).await;
    let encoded = async || gateway.metric("encoded_requests_total", &[]).await;
    gateway.expect(ask("what is my savings balance now"), "bank/semantic").await;
    assert_eq!(encoded().await, 0.0);
    gateway.expect(ask("who painted the Mona Lisa"), "chat/default").await;
    gateway.expect(ask("is a storm coming"), "weather/semantic").await;
    assert_eq!(encoded().await, 2.0);

    let mut turns = vec!["is a storm coming"];
    for follow_up in ["and on Sunday?", "what about Porto?", "really?"] {
        turns.extend(["Maybe.", follow_up]);
        gateway.decide(dialogue(&turns)).await;
    }
    assert!((5.0..=6.0).contains(&encoded().await), "each follow-up once, and the assistant's reply at most once");
}
