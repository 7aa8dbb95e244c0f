#compdef gpushim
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

local separator=${words[(i)--]} choices
if ((separator < CURRENT)); then
  shift separator words
  ((CURRENT -= separator))
  _normal
  return
elif ((CURRENT == 2)); then
  choices=$(_gpushim_words gpushim)
elif [[ $PREFIX == -* ]]; then
  choices=$(_gpushim_words $words[2])
elif [[ $words[CURRENT-1] == -* ]]; then
  choices=$(_gpushim_words $words[CURRENT-1])
fi
if [[ $choices ]]; then compadd -- ${=choices}; else _files; fi
