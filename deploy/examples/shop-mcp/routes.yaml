# Answers from an MCP server's search tool. Run `pip install mcp`, then `pointsman serve`, and ask:
#   "Do you have oat milk?"
backends:
  main:
    url: ${BACKEND_URL:-http://localhost:11434/v1}
    model: ${BACKEND_MODEL:-llama3.2:3b}
    api_key: ${BACKEND_API_KEY:-}

prompts:
  librarian: Use the search tool to look up what the customer asks about the cafe.
  grounded: Answer using only the material that the tools returned. If it does not hold the answer, say so.

tools:
  cafe:
    mcp: {command: ["${PYTHON:-python3}", server.py]}
    # Or run `python3 server.py 9001`, and use: mcp: {url: "http://127.0.0.1:9001/mcp"}
    only: [search, get_document]

routing:
  default: chat

routes:
  - name: cafe
    utterances:
      - when does the cafe open?
      - do you have vegan cakes?
      - how much is a flat white?
      - can I bring my dog?
      - which kinds of milk do you have?
    backend: main
    tools: [cafe]
    prompt: librarian
    answer_prompt: grounded
    on_error: sorry
  - name: sorry
    reply: I can't look that up right now.
  - name: chat
    backend: main

tests:
  - {text: "Do you have oat milk?", route: cafe}
