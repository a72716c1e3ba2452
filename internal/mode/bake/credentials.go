package bake

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/crypto/ssh"

	"trueup/internal/lang/lazy"
)

// credentialFiles are where in a home programs keep passwords and tokens.
var credentialFiles = []string{
	".git-credentials", ".config/git/credentials", ".netrc", ".pgpass", ".my.cnf", ".mylogin.cnf", ".npmrc", ".pypirc", ".vault-token", ".s3cfg",
	".aws/credentials", ".azure/msal_token_cache.json", ".config/gcloud/credentials.db", ".config/gcloud/application_default_credentials.json",
	".docker/config.json", ".config/containers/auth.json", ".kube/config", ".config/gh/hosts.yml", ".cargo/credentials.toml", ".gem/credentials",
	".terraform.d/credentials.tfrc.json", ".config/sops/age/keys.txt",
}

const credentialRemedy = "Remove that file before the seal, or declare it in the states."

var privateKey = lazy.Regexp(`(?m)^(-----BEGIN [A-Z ]*PRIVATE KEY|PuTTY-User-Key-File-|AGE-SECRET-KEY-)`)

// readSmall returns the text of a file that is small enough to be a key or a setting, or else "".
func readSmall(path string) string {
	const limit = 64 << 10
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > limit {
		return ""
	}
	text, _ := os.ReadFile(path) // nothing else can read it either
	return string(text)
}

// filesIn lists the regular files down to some depth, and follows no link below dir.
func filesIn(dir string, depth int) (paths []string) {
	entries, _ := os.ReadDir(dir) // it need not exist
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if entry.Type().IsRegular() {
			paths = append(paths, path)
		} else if entry.IsDir() && depth > 1 {
			paths = append(paths, filesIn(path, depth-1)...)
		}
	}
	return paths
}

// isHalfOf reports whether a text is the private half of one of some keys, which go by their base64.
func isHalfOf(text string, keys map[string]bool) bool {
	key, err := ssh.ParsePrivateKey([]byte(text))
	return err == nil && keys[base64.StdEncoding.EncodeToString(key.PublicKey().Marshal())]
}

// planKeyCopies removes the private build keys from a home's .ssh, whatever they are called there.
func (l *logins) planKeyCopies(home string, keys, identities map[string]bool) {
	dir := filepath.Join(home, ".ssh")
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return
	}
	for _, path := range filesIn(dir, 3) {
		text := readSmall(path)
		if privateKey().MatchString(text) && (identities[text] || isHalfOf(text, keys)) && !l.touches(path) {
			l.steps = append(l.steps, remove(path))
		}
	}
}

// credentialsIn finds the secrets that stay in a home. It does not look deep, where caches and source trees have keys for tests.
func credentialsIn(home string, stays func(path string) bool) (ways []wayIn) {
	if filepath.Clean(home) == "/" {
		return nil
	}
	var known []string
	for _, name := range credentialFiles {
		path := filepath.Join(home, name)
		known = append(known, path)
		if info, err := os.Stat(path); err == nil && info.Size() > 0 && stays(path) {
			ways = append(ways, wayIn{what: "the credentials in " + path, remedy: credentialRemedy})
		}
	}
	paths := slices.Concat(filesIn(home, 2), filesIn(filepath.Join(home, ".ssh"), 3))
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		if !slices.Contains(known, path) && privateKey().MatchString(readSmall(path)) && stays(path) {
			ways = append(ways, wayIn{what: "the private key " + path, remedy: credentialRemedy})
		}
	}
	return ways
}

// credentialsLeft finds what the steps leave in the homes of root and the build users.
func (b *baker) credentialsLeft(accounts map[string]*account, steps []step) (ways []wayIn) {
	stays := func(path string) bool {
		target, _ := filepath.EvalSymlinks(path) // the file was just found
		goes := slices.ContainsFunc(steps, func(s step) bool { return s.summary == remove(path).summary || s.summary == remove(target).summary })
		return !goes && !b.declares(path)
	}
	var homes []string
	for _, name := range slices.Concat(b.SealUsers, []string{"root"}) {
		if a := accounts[name]; a != nil && !slices.Contains(homes, a.Home) {
			homes = append(homes, a.Home)
			ways = append(ways, credentialsIn(a.Home, stays)...)
		}
	}
	return ways
}
