# A cheap, a strong and a private model behind one address, with a budget for each team and for each person.
# docs/people.md walks through it.
#   cp env.example .env      # then fill it in
#   pointsman test && pointsman serve
#   pointsman keys add laptop --team engineering --user developer@acme.example
#   pointsman report --by team,user
backends:
  cheap:
    provider: openai            # its key is in OPENAI_API_KEY
    model: gpt-4o-mini
    price: {input: 0.15, output: 0.6, cached_input: 0.075}
  strong:
    provider: openai
    model: gpt-4o
    price: {input: 2.5, output: 10, cached_input: 1.25}
    fallback: [cheap]           # a weaker answer is better than none
  private:
    provider: ollama            # on your own machine
    model: llama3.2:3b
    price: {input: 0, output: 0}

server:
  admin_key: ${ADMIN_KEY}       # for the console at /ui
  teams:
    engineering:
      budget: {amount: 2000, per: month, then: everyday}   # once it is spent, the cheap model answers
    support:
      budget: {amount: 300, per: month}                    # once it is spent, requests get 429
      requests_per_minute: 600
      each_user: {budget: {amount: 20, per: week}}
    legal:
      budget: {amount: 100, per: month}
  api_keys:                     # shared by each team's apps. `pointsman keys add` makes a person's own
    - {name: engineering, key: "${ENGINEERING_KEY}", team: engineering}
    - {name: support, key: "${SUPPORT_KEY}", team: support}
    - {name: legal, key: "${LEGAL_KEY}", team: legal}
  user_headers: [x-openwebui-user-email]   # who is behind a shared key, if its holder tells the truth
  # sign_in:                    # your company's OpenID Connect provider, whose groups are the teams
  #   issuer: https://login.acme.example
  #   audience: pointsman
  #   client_id: pointsman-console
  #   admins: [platform]
  #   viewers: [finance]

private_data:
  except: [support@acme.example]   # what is public, and so may go to any model

models:                         # what clients may ask for, besides `auto`
  gpt-4o: {backend: strong}
  gpt-4o-mini: {backend: cheap}
  "claude-*": {route: auto}     # Claude Code's own names are routed

routing:
  default: everyday
  other_models: refuse          # a mistyped name gets 404, and not another model

routes:
  - name: private
    guard: true                 # checked first, whatever model the client names
    when:
      - {contains: [personal, secret]}   # emails, phone and card numbers, API keys and the like
      - {team: legal}                    # and everything from this team
    backend: private            # if that model is down the request fails, and the text goes nowhere else

  - name: hard
    preset: [code, math]
    backend: strong

  - name: everyday
    backend: cheap

tests:
  - {text: "why does my Python loop never end?", team: engineering, route: hard}
  - {text: "what is the capital of Peru?", key: support, route: everyday}
  - {text: "refund card 4111 1111 1111 1111, please", key: support, route: private}
  - {text: "what is the capital of Peru?", team: legal, model: route/hard, route: private}
