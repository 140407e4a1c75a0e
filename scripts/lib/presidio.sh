# Real Presidio, as a peer for the tests and the benchmark. Sourced after install.sh and servers.sh.

# need_presidio SIZE: the command that serves it with spaCy's English model of that size, in $PRESIDIO.
need_presidio() {
  need_pip presidio presidio-analyzer==2.2.362 presidio-anonymizer==2.2.362 'spacy==3.8.*'
  # spaCy's models are not on PyPI.
  need_conda "spacy-$1" "spacy-model-en_core_web_$1=3.8.0" --no-deps
  PRESIDIO=("$TOOLS/presidio/bin/python" -B tests/fixture/presidio.py)
  PRESIDIO+=("$(find "$TOOLS/spacy-$1" -type d -name "en_core_web_$1-3.8.0")")
}

# start_presidio SIZE [PREFIX...]: also gives Steward's own name model, in $TEST_MODEL.
start_presidio() {
  need_packages curl
  need_model
  need_presidio "$1"
  local port
  port=$(free_port)
  export TEST_MODEL=$MODEL TEST_PRESIDIO=http://127.0.0.1:$port
  start presidio "${@:2}" "${PRESIDIO[@]}" "$port"
  await presidio curl -fs "$TEST_PRESIDIO/stock/health"
}
