#!/bin/sh
# Starts a bench in the background, drives it with curl, and stops it. A driver in any language fits in between.
set -eu
export OTDP_SIM_TOKEN="${OTDP_SIM_TOKEN:-$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')}"

addresses=$(otdp-sim up --detach --json --free-ports --clock stepped)
OTDP_SIM_CONTROL=$(echo "$addresses" | sed 's/.*"control": "\([^"]*\)".*/\1/')
export OTDP_SIM_CONTROL
trap 'otdp-sim down' EXIT

api() {
    curl --silent --show-error --fail --noproxy '*' --write-out '\n' \
        -H "Authorization: Bearer $OTDP_SIM_TOKEN" -X "$1" "$OTDP_SIM_CONTROL/api/v1/$2" ${3:+-d "$3"}
}

api GET health
api PUT devices/psu/values/output_enabled '{"value": true}'
api PUT devices/psu/values/voltage_setpoint '{"value": {"signal": "ramp", "start": 0, "stop": 8, "duration_s": 4}}'
api POST advance '{"seconds": 1.5}'
api GET devices/psu/values/voltage_measured
