name: Write the release notes
# Starts when both have passed, and sees what they changed.
dependsOn: [changelog, version]
verify:
  - {kind: shell, command: head -n 1 RELEASE.md | grep -F "$(cat VERSION)"}
metadata:
  group: release
prompt: |
  Write RELEASE.md from CHANGELOG.md.
  Its title must give the version in the file VERSION.
