  - name: side                # titles and summaries
    when: {has_tools: false, scope: system, regex: '^You are (a title generator|.*summariz)'}
    backend: small
