package cloudconfig

import (
	"crypto"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"trueup/internal/compat/yaml11"
)

// hostKeysForConsole returns the machine's public host keys between cloud-init's marks, which tools look for in a
// cloud's copy of the console.
func (t *translator) hostKeysForConsole() string {
	noFingerprint := t.bootOnly("ssh_fp_console_blacklist").Strs()
	noKey := t.bootOnly("ssh_key_console_blacklist").Strs()
	if !t.bootOnly("ssh").Get("emit_keys_to_console").Flag(true) || !t.runs("keys_to_console") {
		return ""
	}
	var fingerprints, keys string
	for _, kind := range hostKeyTypes {
		line := strings.TrimSpace(t.readFile("/etc/ssh/ssh_host_" + kind + "_key.pub"))
		key, comment, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
		if err != nil {
			continue
		}
		if !slices.Contains(noFingerprint, key.Type()) {
			fingerprints += fmt.Sprintf("%s %s (%s)\n", ssh.FingerprintSHA256(key), comment, strings.ToUpper(kind))
		}
		if !slices.Contains(noKey, key.Type()) {
			keys += line + "\n"
		}
	}
	return between("SSH HOST KEY FINGERPRINTS", fingerprints) + between("SSH HOST KEY KEYS", keys)
}

func between(mark, lines string) string {
	if lines == "" {
		return ""
	}
	return "-----BEGIN " + mark + "-----\n" + lines + "-----END " + mark + "-----\n"
}

// authorizedFingerprints returns a line for each key that lets in one of the declared users.
func (t *translator) authorizedFingerprints() (lines string) {
	fingerprint := readFingerprint(t.bootOnly("authkey_hash"))
	if t.bootOnly("no_ssh_fingerprints").Flag(false) || !t.runs("ssh_authkey_fingerprints") || !t.Booting {
		return ""
	}
	for _, a := range t.users {
		if !a.declared {
			continue
		}
		for line := range strings.Lines(t.readFile(t.keysFile(a))) {
			if key, comment, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil {
				lines += fmt.Sprintf("%s may log in with %s %s %q\n", a.name, key.Type(), fingerprint(key), comment)
			}
		}
	}
	return lines
}

func readFingerprint(hash *yaml11.Node) func(ssh.PublicKey) string {
	if strings.EqualFold(hash.Str(), "md5") {
		return ssh.FingerprintLegacyMD5
	}
	if sum, isKnown := longHashes[strings.ToLower(hash.Str())]; isKnown {
		return func(key ssh.PublicKey) string {
			h := sum.New()
			h.Write(key.Marshal())
			return strings.ToUpper(hash.Text) + ":" + base64.RawStdEncoding.EncodeToString(h.Sum(nil))
		}
	}
	if hash.Given() && !strings.EqualFold(hash.Str(), "sha256") {
		hash.Errorf("It must be md5, sha256, sha384 or sha512.")
	}
	return ssh.FingerprintSHA256
}

var longHashes = map[string]crypto.Hash{"sha384": crypto.SHA384, "sha512": crypto.SHA512}
