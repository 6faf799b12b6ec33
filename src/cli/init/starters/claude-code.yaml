  - name: safety              # auto mode's check of each action, which a weak model must not make
    when: {model: "claude-sonnet-*", headers: {x-claude-code-request-class: auxiliary}}
    backend: main

  - name: side                # titles, summaries and the like
    when: {headers: {x-claude-code-request-class: [auxiliary, compaction]}}
    backend: small
