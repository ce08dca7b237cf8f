version: 5
default_agent: usual
agents:
  usual:
    program: claude
    model: claude-sonnet-4-6
    args: [--verbose]
    gateway: {protocol: anthropic, api_key_env: TEAM_KEY}
  guided:
    extends: usual
    env: {MAX_THINKING_TOKENS: 4000}
    files: {CLAUDE.md: guide.md, .claude/skills: null}
  other:
    command: {kind: exec, file: my-agent}
    output: acp
verification:
  commands:
    - {kind: exec, file: pytest, runner: pytest, only: [test_calc.py]}
    - {kind: exec, file: mvn, args: [test], report: "target/TEST-*.xml"}
    - {kind: shell, command: ruff check, role: lint}
execution:
  isolation: worktree
  worktree:
    private: true
    preparation:
      commands: [{kind: exec, file: uv, args: [sync]}]
      cache: true
      inputs: ["schema/*.sql"]
checks:
  forbidden_commands: [rm -rf $outside]
benchmarking:
  instructions: current
sandbox:
  network: [api.example.com]
  preparation_network: [packages.example.com]
  proxy_for_checks: false
  read: [/usr/share]
  env: [CI_*]
  memory_mb: 2048
  processes: 256
