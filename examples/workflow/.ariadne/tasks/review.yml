name: Review the release notes
dependsOn: [release-notes]
# Fails if it changes a file.
workspaceMode: read-only
verify: []
prompt: Say whether RELEASE.md agrees with CHANGELOG.md.
