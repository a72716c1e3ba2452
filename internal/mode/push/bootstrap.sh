# What a push runs in a target's /bin/sh, as the user who will run trueup. It finds a private place
# from which programs can run, has the binary sent there unless it is there already, and starts it.
# The shell may read ahead, so the workstation sends nothing until a line that has $mark asks for it.
# This text is put between single quotes, and so must have none.
# The role is "agent", or "terminal" for the trueup that only gives a terminal to sudo.
mark=$1 me=$2 role=$3
PATH=$PATH:/usr/bin:/bin
echo "$mark system $(uname -sm)"
read -r hash size || exit 1

if [ "$me" = 0 ]; then
	set -- /var/cache/trueup /usr/local/lib/trueup /run/trueup
else
	set -- "${XDG_CACHE_HOME:-$HOME/.cache}/trueup/push" "${XDG_RUNTIME_DIR:-/run/user/$me}/trueup"
fi
private() {
	set -- $(ls -ldn "$1" 2> /dev/null)
	case $1/$3 in drwx------*/"$me") ;; *) false ;; esac
}
start() {
	echo "$mark $role"
	[ "$role" = agent ] || with_sudo exec "$dir/bin/$hash" push-terminal "$dir"
	exec "$dir/bin/$hash" push-agent "$dir"
}
for dir; do
	if [ -x "$dir/bin/$hash" ] && private "$dir" && [ $(wc -c < "$dir/bin/$hash") -eq "$size" ]; then
		start
	fi
done
for dir; do
	new=$dir/bin/new.$$
	# On a file system that is mounted noexec, no file tests as executable.
	if (umask 022; mkdir -p "${dir%/*}"; umask 077; mkdir -p "$dir" && private "$dir" && mkdir -p "$dir/bin" && : > "$new" && chmod 700 "$new") 2> /dev/null && [ -x "$new" ]; then
		trap "rm -f \"\$new\"" EXIT
		echo "$mark send"
		if head -c 0 < /dev/null > /dev/null 2>&1; then
			head -c "$size" > "$new" || exit 1
		else
			had=-1
			while have=$(wc -c < "$new") && [ $have -lt "$size" ] && [ $have -gt $had ]; do
				had=$have
				dd bs=65536 count=1 >> "$new" 2> /dev/null
			done
		fi
		[ $(wc -c < "$new") -eq "$size" ] || { echo "the binary did not arrive whole in $dir; is the disk full?" >&2; exit 1; }
		mv -f "$new" "$dir/bin/$hash" || exit 1
		start
	fi
	rm -f "$new" 2> /dev/null
done
[ "$role" = agent ] || echo "sudo wants a terminal (requiretty), which trueup gives it as the user who logs in" >&2
echo "trueup needs a directory that only its user can write and from which programs can run, and none of these is one: $*" >&2
exit 1
