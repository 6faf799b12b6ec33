# The utterances are model-written.
backends:
  model: {url: "${MODEL_URL:-http://127.0.0.1:1/v1}"}
routing:
  default: chat
routes:
  - name: weather
    backend: model
    utterances:
      - will it rain in Lisbon tomorrow
      - what's the weather like today
      - how cold does it get tonight
      - give me the forecast for the weekend
      - do I need an umbrella this afternoon
  - name: bank
    backend: model
    utterances:
      - how much money is in my account
      - send fifty pounds to my sister
      - show my latest bank transactions
      - what is my savings balance
      - transfer money between my accounts
  - name: music
    backend: model
    utterances:
      - play some blues
      - put on my running playlist
      - skip to the next song
      - I want to hear the new album by Adele
      - play a song by the Beatles
  - name: hours
    reply: From 9 to 5.
    utterances: ["when are you open?", "what are your opening hours?", "what time do you close?"]
  - name: chat
    backend: model
