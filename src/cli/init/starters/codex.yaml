  - name: side                # Codex summarising its own history
    when: {header_regex: {x-codex-turn-metadata: '"request_kind":\s*"compact'}}
    backend: small
