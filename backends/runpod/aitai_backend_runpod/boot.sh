# The first process of a pod. It lets the run's key in, and ends the pod when the controller is gone.
# backend.py fills in the image's variables and the wait for silence.
# The braces make bash read all of it before anything in it can read the same input.
{
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
home="$HOME/.aitai"
mkdir -p "$home"
echo "$AITAI_PUBLIC_KEY" > "$home/authorized_keys"
# An image may hold host keys that all its pods share.
[ -f "$home/host_key" ] || ssh-keygen -q -t ed25519 -N "" -f "$home/host_key"

# What the image set up for CUDA and for Python. The pod's own key is not among it.
for name in image_variables; do
    [ -z "${!name}" ] || printf "export %s='%s'\n" "$name" "${!name}"
done > "$home/environment"

as_root mkdir -p /run/sshd
# sshd refuses an account that has never had a password, even for a key.
[ "$(id -u)" = 0 ] || sudo usermod -p '*' "$(id -un)"
as_root env -i "$(command -v sshd || echo /usr/sbin/sshd)" -f /dev/null -h "$home/host_key" \
    -o "AuthorizedKeysFile=$home/authorized_keys" -o StrictModes=no -o PidFile=none \
    -o PasswordAuthentication=no -o KbdInteractiveAuthentication=no

wait_for_silence

# The key goes through a pipe, since any process can read another's arguments.
ask_runpod() {
    echo "Authorization: Bearer $RUNPOD_API_KEY" | curl -fsS -m 30 --retry 3 -H @- "$@"
}
pod="$AITAI_API/v2/pods/$RUNPOD_POD_ID"
# A stopped pod is still billed for its disk. But its own key may not be allowed to delete it, and
# stopping at least ends the charge for its GPUs.
while true; do
    ask_runpod -X DELETE "$pod" ||
        runpodctl remove pod "$RUNPOD_POD_ID" ||
        ask_runpod -H "Content-Type: application/json" -d '{"action": "stop"}' "$pod/action"
    sleep 30
done
} < /dev/null
