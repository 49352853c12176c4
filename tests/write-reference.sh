#!/usr/bin/env bash
# write-reference.sh [STINT]: writes docs/commands.md and the table of keys that ends docs/config.md,
# from the program's help. Run it after changing a key or a command; a test checks both.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
stint=${1:-$root/build/stint}

commands=$("$stint" help commands)
keys=$("$stint" help config)
prose=$(sed '/^| key | values | default/,$d' "$root/docs/config.md")

printf '%s\n' "$commands" >"$root/docs/commands.md"
printf '%s\n\n%s\n' "$prose" "$keys" >"$root/docs/config.md"
