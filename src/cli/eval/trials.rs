//! `--trials`, for `tests/bench/constants.py`: a report for each line of constants on standard input.

use tokio::io::{AsyncBufReadExt, BufReader, stdin};

use pointsman_base::error::Fault;
use pointsman_config::Case;
use pointsman_engine::gateway::Gateway;

use super::{decide_all, report::Report};
use crate::output::print;

pub async fn run(gateway: &Gateway, cases: &[Case]) -> Result<(), Fault> {
    let mut lines = BufReader::new(stdin()).lines();
    let unreadable = |cause: String| Fault(format!("stdin: {cause}"));
    while let Some(line) = lines.next_line().await.map_err(|error| unreadable(error.to_string()))? {
        gateway.try_out(serde_json::from_str(&line).map_err(|error| unreadable(error.to_string()))?).await?;
        let outcomes = decide_all(gateway, cases).await?;
        print(&serde_json::json!(Report::new(&gateway.snapshot().config, &outcomes)).to_string())?;
    }
    Ok(())
}
