name: Raise the version
# A second try is told which check failed, and how.
retry: {attempts: 2, feedback: true}
verify:
  - {kind: exec, file: grep, args: [-qx, 1.1.0, VERSION]}
prompt: Set the file VERSION to 1.1.0.
