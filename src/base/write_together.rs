//! Rows that their clients wait for. All that come during one write share the next.

use tokio::sync::{mpsc, oneshot};

use crate::background::{Background, next_batch};

pub struct SharedWrites<Row, Outcome>(mpsc::Sender<(Row, oneshot::Sender<Outcome>)>);

impl<Row: Send + 'static, Outcome: Send + 'static> SharedWrites<Row, Outcome> {
    /// `write` gives an outcome for each row, in their order.
    pub fn start<F>(
        background: &Background,
        most_waiting: usize,
        write: impl Fn(Vec<Row>) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Vec<Outcome>> + Send,
    {
        let (sender, mut waiting) = mpsc::channel::<(Row, oneshot::Sender<Outcome>)>(most_waiting);
        background.spawn(async move {
            loop {
                let (rows, clients): (Vec<_>, Vec<_>) = next_batch(&mut waiting).await.into_iter().unzip();
                for (client, outcome) in clients.into_iter().zip(write(rows).await) {
                    let _ = client.send(outcome);
                }
            }
        });
        Self(sender)
    }

    /// `None` if too many rows are waiting, or the process is stopping. The write goes on if the caller gives up.
    pub async fn write(&self, row: Row) -> Option<Outcome> {
        let (client, outcome) = oneshot::channel();
        self.0.try_send((row, client)).ok()?;
        outcome.await.ok()
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn waiting_rows_share_a_write_and_those_past_the_limit_are_refused() {
        let with_batch_size = async |rows: Vec<char>| rows.iter().map(|row| (*row, rows.len())).collect();
        let writes = SharedWrites::start(&Background::default(), 2, with_batch_size);
        let outcomes = join_all(['a', 'b', 'c'].map(|row| writes.write(row))).await;
        assert_eq!(outcomes, [Some(('a', 2)), Some(('b', 2)), None]);
    }
}
