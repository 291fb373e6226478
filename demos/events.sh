#!/usr/bin/env bash
# Prints fanview's events from background jobs. The work is simulated. It needs bash 5.
#
#   demos/events.sh | fanview replay -
set -eu

# Some locales write the time with a comma.
emit() { printf '{"t":%s,"event":"%s",%s}\n' "${EPOCHREALTIME/,/.}" "$1" "$2"; }

build() {
    emit start "\"branch\":\"$1\",\"group\":\"build\""
    sleep "$2"
    emit finish "\"branch\":\"$1\""
}

echo '{"fanview":1,"name":"shell (simulated)"}'
build core 1.4 &
build cli 0.6 &
build web 0.9 &
wait
emit join '"group":"build"'
