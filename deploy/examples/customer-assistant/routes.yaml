# A health plan's assistant. Rules take the obvious, the scorer the clear, and a judge the rest.
# Start `python3 plan_service.py`, then `pointsman serve`. The plan, its prices and its clinics are made up.
backends:
  main: {url: "${BACKEND_URL:-http://localhost:11434/v1}", model: "${BACKEND_MODEL:-llama3.2:3b}"}
  judge:
    url: ${JUDGE_URL:-http://localhost:11434/v1}
    model: ${JUDGE_MODEL:-llama3.2:3b}
    flavor: ollama

prompts:
  pricing: Our plans cost 30 (Basic), 55 (Plus) and 90 (Family) a month. Answer from these prices.

tools:
  yearly_cost:
    description: What a member pays in a year.
    parameters:
      type: object
      properties: {monthly_premium: {type: number}, visits: {type: integer}}
      required: [monthly_premium, visits]
    http: {url: "${SERVICE:-http://127.0.0.1:9000}/yearly-cost", method: GET}
  find_provider:
    description: Clinics in the network, by specialty.
    parameters: {type: object, properties: {specialty: {type: string}}, required: [specialty]}
    http: {url: "${SERVICE:-http://127.0.0.1:9000}/providers", method: GET}

knowledge:
  guide: {paths: [guide/]}

routing:
  default: chat
  judge:
    backend: judge
    when: ${JUDGE_WHEN:-unsure}
    clarify_below: 0.4
    min_confidence: 0.6
    plan: true
    timeout: ${JUDGE_TIMEOUT:-20s}

routes:
  - name: greeting
    when: {regex: '(?i)^\W*(hi|hello|hey|good (morning|evening))\W*$'}
    reply: Hello! Ask me about prices, costs, doctors or your cover.
  - name: pricing
    description: The prices of our plans.
    utterances: ["how much is the Plus plan?", "what are your prices?", "what is the monthly premium for a family?"]
    backend: main
    prompt: pricing
  - name: calculator
    description: Working out what you would pay in a year.
    utterances: ["calculate my yearly cost with six visits", "estimate my total for the year", "add up premiums and copays for me"]
    backend: main
    tools: [yearly_cost]
  - name: providers
    description: Finding a doctor or a clinic.
    utterances: ["find a dentist near me", "which doctors are in the network?", "I need a cardiologist"]
    backend: main
    tools: [find_provider]
  - name: cover
    description: What the plans cover, and how to claim.
    utterances: ["is physiotherapy covered?", "how do I file a claim?", "am I insured abroad?"]
    backend: main
    knowledge: {source: guide}
  - name: chat
    backend: main
