#!/bin/sh
# Store a note for each line of stdin, then print the best answer to each argument.
#   printf 'Keeps bees\nMy line manager is Priya\n' | sh pipeline.sh "Who is my boss?"
set -eu

user-memory add - --quiet
printf '%s\n' "$@" | user-memory query - --limit 1 --json | python3 -c '
import json, sys
for line in sys.stdin:
    answer = json.loads(line)
    print(answer["query"], *(hit["content"] for hit in answer["results"]), sep="\t")'
