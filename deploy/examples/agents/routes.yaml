# Two agents on endpoints of their own. Run `pointsman serve`, ask for a summary of some text,
# and then ask "and what are its topics?". Each agent reads the conversation as you wrote it.
backends:
  chooser: {url: "${BACKEND_URL:-http://localhost:11434/v1}", model: "${BACKEND_MODEL:-llama3.2:3b}"}
  summaries: {url: "${SUMMARY_URL:-http://localhost:11434/v1}", model: "${SUMMARY_MODEL:-llama3.2:3b}"}
  topics: {url: "${TOPICS_URL:-http://localhost:11434/v1}", model: "${TOPICS_MODEL:-llama3.2:3b}"}

prompts:
  summarizer: Summarize the text that the user sent, in three sentences.
  extractor: List the main topics of the text that the user sent, one on each line.

tools:
  summarize:
    description: Summarizes text that the user sent, now or earlier.
    agent: {backend: summaries, prompt: summarizer}
  extract_topics:
    description: Lists the topics of text that the user sent, now or earlier.
    agent: {backend: topics, prompt: extractor}

routes:
  - name: text
    backend: chooser
    tools: [summarize, extract_topics]
    tool_mode: result               # the agent's words go to the user as they are
    examples_file: past_chats.csv   # model-written; the three nearest are shown to the chooser
