# The id is the file's name, and verification is that of ariadne.yml.
prompt: List the changes since the last release in CHANGELOG.md.
