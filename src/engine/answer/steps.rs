//! Several requests in one message: each goes to its route in turn, and the client gets one reply.

use pointsman_base::error::ApiError;
use pointsman_config::RouteId;
use pointsman_routing::Intent;
use pointsman_wire::{Message, Request, abridged};

use super::{
    composer::Composer,
    job::{Job, recommend},
};

impl Job {
    /// Fails only if every step does.
    pub async fn run_steps(
        &self,
        steps: &[Intent],
        fallback: Option<RouteId>,
        composer: &mut Composer,
    ) -> Result<(), ApiError> {
        let mut conversation = self.before_steps(steps);
        let mut failure = None;
        let mut any_answered = false;
        for step in steps {
            let mut request = conversation.clone();
            request.messages_mut().push(Message::user(&step.text));
            recommend(&mut request, step);
            let route = self.guard_taking(step.route, &request).await.unwrap_or(step.route);
            let start = composer.written().len();
            let rescue = self.answerer.rescue_for(route, fallback);
            match self.run_or_rescue(route, rescue, &request, composer).await {
                Ok(()) => {
                    any_answered = true;
                    conversation
                        .messages_mut()
                        .extend([Message::user(&step.text), Message::assistant(composer.written()[start..].trim())]);
                }
                Err(error) => {
                    self.context.trace.caused_by(format!("a step failed: {error}"));
                    composer.before_next(&format!("I could not answer this part: \"{}\"", abridged(&step.text, 200)));
                    failure = failure.or(Some(error));
                }
            }
            composer.end_paragraph();
        }
        match failure {
            Some(error) if !any_answered => Err(error),
            _ => {
                composer.flush().await;
                Ok(())
            }
        }
    }

    /// The history. The message itself stays in it only if it holds more than its parts do, such as a pasted text.
    fn before_steps(&self, steps: &[Intent]) -> Request {
        const JOINING_BYTES: usize = 40;
        let mut conversation = self.original.clone();
        let position = self.original.latest_user_position().unwrap_or(0);
        let message = &self.original.messages()[position];
        let in_steps = steps.iter().map(|step| step.text.len() + JOINING_BYTES).sum::<usize>();
        conversation.messages_mut().truncate(position);
        if message.has_images() || message.text().len() > in_steps {
            conversation
                .messages_mut()
                .extend([message.clone(), Message::assistant("I will take this one part at a time.")]);
        }
        conversation
    }
}
