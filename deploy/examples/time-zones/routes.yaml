# One route with three HTTP tools. Start `python3 service.py`, then `pointsman serve`, and ask:
#   "What time is it in Tokyo, how far apart are London and Lima, and what is 9:00 Oslo time in Sydney?"
backends:
  main:
    url: ${BACKEND_URL:-http://localhost:11434/v1}
    model: ${BACKEND_MODEL:-llama3.2:3b}
    api_key: ${BACKEND_API_KEY:-}
    tool_calling: ${TOOL_CALLING:-native}     # json, for a model that cannot call tools

tools:
  get_time:
    description: The current time in a time zone.
    parameters:
      type: object
      properties:
        timezone: &zone {type: string, maxLength: 40, description: "An IANA name, such as Europe/Rome"}
      required: [timezone]
    http: {url: "${TIME_SERVICE:-http://127.0.0.1:9000}/time", method: GET}
  time_difference:
    description: How many hours the second time zone is ahead of the first.
    parameters:
      type: object
      properties: {first: *zone, second: *zone}
      required: [first, second]
    http: {url: "${TIME_SERVICE:-http://127.0.0.1:9000}/difference"}
  convert_time:
    description: Converts a time of day from one time zone to another.
    parameters:
      type: object
      properties:
        time: {type: string, pattern: "^[0-9]{1,2}:[0-9]{2}$", description: "24-hour time, such as 14:30"}
        source: *zone
        target: *zone
      required: [time, source, target]
    http: {url: "${TIME_SERVICE:-http://127.0.0.1:9000}/convert"}

routing:
  default: chat

routes:
  - name: time
    utterances:
      - what time is it in Rome?
      - how many hours ahead of New York is Berlin?
      - convert 3 pm in Toronto to Singapore time
      - what is the time difference between Cairo and Seoul?
    backend: main
    tools: [get_time, time_difference, convert_time]
  - name: chat
    # A chat UI's request for a title quotes the user, and must not run the tools again.
    when: {regex: '^### Task:\s+(Generate|Suggest|Predict|Analyze|Summarize|You are)'}
    backend: main

tests:
  - {text: "what's the time in Nairobi now?", route: time}
  - {text: "### Task:\nGenerate a title for this chat: what time is it in Rome?", route: chat}
