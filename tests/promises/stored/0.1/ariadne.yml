{
 "version": 5,
 "agent": {
  "command": {
   "kind": "shell",
   "command": "sh \"$ARIADNE_TASK_PROMPT_FILE\""
  }
 },
 "verification": {
  "commands": [
   {
    "kind": "shell",
    "command": "true"
   }
  ]
 },
 "execution": {
  "termination_grace_ms": 200,
  "isolation": "worktree",
  "worktree": {
   "retention": "never"
  }
 },
 "checks": {
  "forbidden_files": [
   ".env"
  ]
 },
 "agents": {
  "codex": {
   "command": {
    "kind": "shell",
    "command": "sh \"$ARIADNE_TASK_PROMPT_FILE\""
   },
   "output": "codex"
  }
 },
 "benchmarking": {
  "judge": {
   "command": {
    "kind": "shell",
    "command": "echo '{\"score\": 85, \"lower_anchor\": 80, \"upper_anchor\": 90, \"reason\": \"Fine.\", \"evidence\": [\"x\"]}'"
   },
   "model_label": "referee"
  }
 }
}