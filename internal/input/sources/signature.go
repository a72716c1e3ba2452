package sources

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trueup/internal/clients/git"
	"trueup/internal/clients/pgpkeys"
	"trueup/internal/host"
	"trueup/internal/lang/lazy"
	"trueup/internal/statedir"
)

// proofSuffix follows a revision in the name of its proof's file.
const proofSuffix = ".signed"

// proof is the objects of git's whose signatures may vouch for a revision. It is kept beside the revision,
// which is judged anew by the keys of each run. It is a stored format.
type proof struct {
	statedir.Header
	Commit []byte `json:"commit"`
	// Tag is set if the ref is an annotated tag.
	Tag []byte `json:"tag,omitempty"`
}

// LocateSigned is Locate for states that must be signed by one of some keys. From then on, so must each
// module that they do not pin by a whole commit id or a literal checksum.
func (s *Store) LocateSigned(ctx context.Context, source, checksum string, keys []string) (path, top string, err error) {
	s.signers, err = readSigners(keys)
	if err != nil {
		return "", "", fmt.Errorf("--signed-by: %w", err)
	}
	return s.locate(ctx, source, checksum, true)
}

// signersFor returns who must have signed a source, or nil if nobody must.
func (s *Store) signersFor(a address, isRoot bool) (*signers, error) {
	isPinned := wholeCommit().MatchString(a.ref) || (a.isArchive && !strings.Contains(a.checksum, "://"))
	switch {
	case s.signers == nil || (isPinned && !isRoot):
		return nil, nil //nolint:nilnil // nobody must
	case a.isArchive && isRoot:
		return nil, fmt.Errorf("--signed-by is for a git URL, and %s is an archive", a)
	case a.isArchive:
		return nil, fmt.Errorf("%s can change without a signature; with --signed-by, pin an archive by a checksum such as sha256:…", a)
	}
	return s.signers, nil
}

// proofOf reads a commit's proof out of the repository that has just fetched it as wanted.
func (r repository) proofOf(ctx context.Context, dir, wanted, commit string) (proof, error) {
	object, err := r.host.Output(ctx, command(dir, "cat-file", "commit", commit))
	p := proof{Commit: []byte(object)}
	if tag, err := r.host.Output(ctx, command(dir, "cat-file", "tag", wanted)); err == nil {
		p.Tag = []byte(tag)
	}
	return p, err
}

var signatureStart = lazy.Regexp(`(?m)^(?:gpgsig(?:-sha256)? )?-----BEGIN (PGP SIGNATURE|SSH SIGNATURE|SIGNED MESSAGE)-----`)

// verify returns an error unless a revision's commit, or the tag that ref names, is signed by one of the keys.
func (s *signers) verify(ctx context.Context, p proof, revision, ref string) error {
	home, err := os.MkdirTemp("", "trueup-verify")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(home) }()
	v := verifier{signers: s, home: home, host: host.NewReader()}
	defer v.host.Close()
	if err := v.prepare(ctx, revision); err != nil {
		return fmt.Errorf("check the signature of %.12s: %w", revision, err)
	}
	err = v.check(ctx, "commit", p.Commit, revision)
	if err == nil {
		return nil
	}
	err = fmt.Errorf("the commit %.12s %w", revision, err)
	if p.Tag == nil {
		return err
	}
	name := strings.TrimPrefix(strings.TrimPrefix(ref, "refs/"), "tags/")
	if !bytes.HasPrefix(p.Tag, fmt.Appendf(nil, "object %s\ntype commit\ntag %s\n", revision, name)) {
		return fmt.Errorf("the tag %s was made under another name or for another object, and %w", name, err)
	}
	if tagErr := v.check(ctx, "tag", p.Tag, ""); tagErr != nil {
		return fmt.Errorf("the tag %s %w, and %w", name, tagErr, err)
	}
	return nil
}

// verifier runs git in a home of its own, so that nobody's configuration or keyring adds to the keys.
type verifier struct {
	*signers
	home string
	host *host.Reader
}

func (v verifier) command(argv ...string) host.Command {
	cmd := host.Tool(argv...)
	cmd.Dir = v.home
	cmd.DropEnv = []string{"GIT_", "GPG_"}
	cmd.Env["GIT_CONFIG_NOSYSTEM"] = "1"
	cmd.Env["GIT_DIR"] = filepath.Join(v.home, "repository")
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "GNUPGHOME"} {
		cmd.Env[name] = v.home
	}
	return cmd
}

func (v verifier) prepare(ctx context.Context, revision string) error {
	for name, text := range map[string]string{
		"allowed_signers": strings.Join(v.allowed, "\n") + "\n",
		"gpg.conf":        "no-autostart\nno-auto-key-retrieve\ntrust-model always\n",
	} {
		if err := os.WriteFile(filepath.Join(v.home, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	_, err := v.host.Output(ctx, v.command(append([]string{"git"}, git.Init(revision, "--bare", "--template=")...)...))
	return err
}

// check judges a commit or a tag, which must have the given id if there is one. Its error is the rest of a sentence about that.
func (v verifier) check(ctx context.Context, kind string, object []byte, id string) error {
	signature := signatureStart().FindSubmatch(object)
	if signature == nil {
		return errors.New("is not signed")
	}
	untrusted := errors.New("is not signed by a key of --signed-by")
	isPGP := string(signature[1]) == "PGP SIGNATURE"
	switch {
	case isPGP && v.pgp != nil:
		load := v.command("gpg", "--batch", "--import")
		load.Stdin = string(pgpkeys.Binary(v.pgp))
		if _, err := v.host.Output(ctx, load); err != nil {
			return fmt.Errorf("has an OpenPGP signature, which cannot be checked: %w", err)
		}
	case string(signature[1]) != "SSH SIGNATURE" || v.allowed == nil:
		return untrusted
	case !v.host.Has("ssh-keygen"):
		return errors.New("has an SSH signature, which cannot be checked without ssh-keygen")
	}
	store := v.command("git", "hash-object", "-w", "--literally", "--stdin", "-t", kind)
	store.Stdin = string(object)
	stored, err := v.host.Output(ctx, store)
	stored = strings.TrimSpace(stored)
	if err != nil {
		return fmt.Errorf("cannot be checked: %w", err)
	}
	if id != "" && stored != id {
		return errors.New("is not the one whose signature was kept")
	}
	allowed := "gpg.ssh.allowedSignersFile=" + filepath.Join(v.home, "allowed_signers")
	out, err := v.host.Run(ctx, v.command("git", "-c", allowed, "-c", "gpg.x509.program=false", "verify-"+kind, "--raw", stored))
	switch {
	case err != nil:
		return fmt.Errorf("cannot be checked: %w", err)
	case out.Code != 0 || !v.areOurs(out.Stderr):
		return fmt.Errorf("%w%s", untrusted, describeRefusal(out.Stderr))
	}
	return nil
}

var (
	validPGP = lazy.Regexp(`(?m)^\[GNUPG:\] VALIDSIG .* (\S+)$`)
	// refusedPGP and refusedSSH match what gpg and ssh-keygen say of the key that has signed.
	refusedPGP = lazy.Regexp(`(?m)^\[GNUPG:\] (NO_PUBKEY|EXPKEYSIG|REVKEYSIG|BADSIG|EXPSIG) (\w+)`)
	refusedSSH = lazy.Regexp(`Good "git" signature .*key (SHA256:\S+)`)
)

// areOurs reports whether each key that gpg has accepted is a given one. /etc/gnupg can give it more.
func (v verifier) areOurs(status string) bool {
	for _, match := range validPGP().FindAllStringSubmatch(status, -1) {
		if !slices.ContainsFunc(v.pgp, func(key pgpkeys.Key) bool { return strings.EqualFold(key.Fingerprint, match[1]) }) {
			return false
		}
	}
	return true
}

func describeRefusal(said string) string {
	if match := refusedSSH().FindStringSubmatch(said); match != nil {
		return " (its key is " + match[1] + ")"
	}
	match := refusedPGP().FindStringSubmatch(said)
	switch {
	case match == nil && strings.TrimSpace(said) == "":
		return ""
	case match == nil:
		first, _, _ := strings.Cut(strings.TrimSpace(said), "\n")
		return " (" + first + ")"
	case match[1] == "EXPKEYSIG":
		return " (its key " + match[2] + " has expired)"
	case match[1] == "REVKEYSIG":
		return " (its key " + match[2] + " is revoked)"
	case match[1] == "NO_PUBKEY":
		return " (its key is " + match[2] + ")"
	}
	return " (its signature is not valid)"
}

// isVouchedFor reports whether a revision that is kept may be used.
func (c *checkout) isVouchedFor(ctx context.Context, dir string) bool {
	if c.signers == nil {
		return true
	}
	var p proof
	found, err := statedir.Read(dir+proofSuffix, &p)
	return found && err == nil && c.signers.verify(ctx, p, filepath.Base(dir), c.ref) == nil
}
