# shellcheck shell=bash
# Written by packaging/generate.py.
_gpushim_words() {
  case $1 in
  gpushim) echo 'run exec explain status acquire release jobs logs wait rerun cancel doctor probe container cdi library simulate' ;;
  run) echo '--detach --time --after --first --policy --rank-var --devices --gpus --map --view --cpu-bind --share --min-free --wait --lock-dir --log --stray --name --unranked --exempt --nic --config --memory --mps --lock -q -v --help --help-all' ;;
  exec) echo '--policy --rank-var --devices --gpus --map --view --cpu-bind --share --min-free --wait --lock-dir --log --stray --name --unranked --exempt --nic --config --memory --mps --lock -q -v --help --help-all' ;;
  explain) echo '--ranks --json --policy --rank-var --devices --gpus --map --view --cpu-bind --share --min-free --wait --lock-dir --log --stray --name --unranked --exempt --nic --config --memory --mps --lock -q -v --help --help-all' ;;
  status) echo '--watch --mine --all --json --prometheus --lock-dir --config --help --help-all' ;;
  acquire) echo '--pid --for --extend --json --devices --gpus --share --min-free --wait --lock-dir --log --name --config -q -v --help --help-all' ;;
  release) echo '--pid --dead --lock-dir --config --help --help-all' ;;
  jobs) echo '--failed --json --prune --help --help-all' ;;
  logs) echo '--follow --lines --help --help-all' ;;
  wait) echo '--help --help-all' ;;
  rerun) echo '--failed --lost --help --help-all' ;;
  cancel) echo '--all --running --lock-dir --config --help --help-all' ;;
  doctor) echo '--config --timeout --json --help --help-all' ;;
  probe) echo '--json --help --help-all' ;;
  container) echo '--run --option --policy --rank-var --devices --gpus --map --view --cpu-bind --share --min-free --wait --lock-dir --log --stray --name --unranked --exempt --nic --config --memory --mps --lock -q -v --help --help-all' ;;
  cdi) echo '--policy --rank-var --devices --gpus --map --view --cpu-bind --share --min-free --wait --lock-dir --log --stray --name --unranked --exempt --nic --config --memory --mps --lock -q -v --help --help-all' ;;
  library) echo '--help --help-all' ;;
  simulate) echo '--gpus --numa --node --models --mig --used --busy --deny --dead --lost --excluded --mps --cuda-order --nics --slingshot --jetson --no-capabilities --exclusive --wsl --cold --fault --cuda-version --name --keep --help --help-all' ;;
  --policy) echo 'auto rank lock off' ;;
  --gpus) echo 'split all' ;;
  --map) echo 'block cyclic closest' ;;
  --view) echo 'only rank first' ;;
  --cpu-bind) echo 'none closest' ;;
  --wait) echo 'forever' ;;
  --log) echo 'warn error info debug' ;;
  --stray) echo 'warn deny allow' ;;
  --unranked) echo 'lease share keep spread' ;;
  --nic) echo 'none closest' ;;
  --mps) echo '0 1' ;;
  esac
}

_gpushim() {
  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} choices='' i
  for ((i = 2; i < COMP_CWORD; i++)); do
    if [[ ${COMP_WORDS[i]} == -- ]]; then
      if declare -F _command_offset >/dev/null; then _command_offset $((i + 1)); fi
      return
    fi
  done
  if ((COMP_CWORD == 1)); then
    choices=$(_gpushim_words gpushim)
  elif [[ $word == -* ]]; then
    choices=$(_gpushim_words "${COMP_WORDS[1]}")
  elif [[ $previous == -* ]]; then
    choices=$(_gpushim_words "$previous")
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _gpushim gpushim
