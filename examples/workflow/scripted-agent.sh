# Stands in for a coding agent: the prompt comes on stdin, and the work is done in this folder.
echo "Prompt: $(cat)"
case "$ARIADNE_TASK_ID" in
  changelog) echo "- Faster start-up." > CHANGELOG.md ;;
  version) echo "1.1.0" > VERSION ;;
  release-notes) { echo "# Release $(cat VERSION)"; cat CHANGELOG.md; } > RELEASE.md ;;
  review) echo "The notes agree with the changelog." ;;
esac
