package cloudconfig

import (
	"net/url"
	"slices"
	"strings"

	hcl "trueup/internal/compat/hclgen"
	"trueup/internal/compat/yaml11"
	"trueup/internal/diag"
)

// keyServices have the URL of an account's public keys, by the prefix of its id.
var keyServices = map[string]string{"lp": "https://launchpad.net/~%s/+sshkeys", "gh": "https://github.com/%s.keys"}

// addImported adds the keys in $FETCHED to $FILE, and fails if there are none. It runs as the user.
const addImported = `set -e
umask 077
grep -Eq '^(ssh|ecdsa|sk)-' "$FETCHED" || { echo "$ID has no SSH keys" >&2; exit 1; }
mkdir -p "${FILE%/*}"
touch "$FILE"
if [ -n "$(tail -c 1 "$FILE")" ]; then echo >>"$FILE"; fi
tr -d '\r' <"$FETCHED" | grep -E '^(ssh|ecdsa|sk)-' | while read -r kind key comment; do
  grep -qF -- "$key" "$FILE" || printf '%s\n' "$kind $key ${comment:+$comment }# ssh-import-id $ID" >>"$FILE"
done
`

// importKeys translates ssh_import_id. It uses the program of that name if the image has it, since that may
// be set up for another server, and otherwise fetches the keys itself.
func (t *translator) importKeys() {
	step := t.step("ssh_import_id", Config)
	top := t.config.Get("ssh_import_id")
	if top.Strs() != nil && t.defaultUser() == nil {
		top.Note(diag.Warning, "ssh_import_id is not carried out", "It is the default user's, and users does not list default.")
	}
	for _, a := range t.users {
		entries := a.fields.Get("ssh_import_id").List()
		if a.isDefault {
			entries = slices.Concat(top.List(), entries)
		}
		for _, entry := range entries {
			for _, id := range names(entry) {
				t.importKeysOf(step, a, id, entry)
			}
		}
	}
}

func (t *translator) importKeysOf(step *Step, a *account, id string, from *yaml11.Node) {
	label := "ssh_import_id_" + a.name
	if t.hasProgram("ssh-import-id") && !strings.HasPrefix(id, "-") {
		t.command(step, label, from.Place, hcl.Texts("ssh-import-id", id)).Set("user", hcl.Quote(a.name))
		return
	}
	service, account, hasPrefix := strings.Cut(id, ":")
	if !hasPrefix {
		service = "lp"
		account = id
	}
	address, isKnown := keyServices[service]
	if !isKnown || account == "" {
		from.Errorf("It must be gh:NAME for GitHub, or lp:NAME for Launchpad.")
		return
	}
	fetched := "/run/cloud-init/imported-keys/" + digest([]byte(a.name + " " + id))[:16]
	download := step.Add("download", fetched, "path", from.Place).
		Set("url", hcl.Quote(strings.Replace(address, "%s", url.PathEscape(account), 1))).
		Set("skip_checksum", "true").
		Set("mode", `"0644"`).
		Set("makedirs", "true")
	file := t.keysFile(a)
	if file != a.home()+usualKeysFile {
		t.makeKeysFile(step, a, file)
	}
	t.command(step, label, from.Place, hcl.Script(addImported)).
		Set("user", hcl.Quote(a.name)).
		Set("env", hcl.Object(
			hcl.Field{Name: "ID", Value: hcl.Quote(service + ":" + account)},
			hcl.Field{Name: "FETCHED", Value: hcl.Quote(fetched)},
			hcl.Field{Name: "FILE", Value: hcl.Quote(file)},
		)).
		Set("require", hcl.List(download.Ref()))
}
