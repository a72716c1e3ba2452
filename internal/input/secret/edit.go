package secret

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"filippo.io/age/armor"

	"trueup/internal/lang"
	"trueup/internal/resource"
)

// RecipientsFile lists the public keys for the encrypted files in its directory and below.
const RecipientsFile = ".age-recipients"

// Edit is one edit of an encrypted file of values.
type Edit struct {
	Path string
	Keys *Keyring
	// Recipients are public keys, or files of them. Without any, the nearest RecipientsFile counts.
	Recipients []string
	// Check is given the new text, under the name that tells its format.
	Check func(name string, text []byte) error
}

// Run has the user's editor change the file, and says what came of that.
func (e Edit) Run() (outcome string, err error) {
	if !strings.HasSuffix(e.Path, Suffix) {
		return "", fmt.Errorf("an encrypted file's name ends in %s, after the extension of its format, as in %s", Suffix, e.Path+Suffix)
	}
	if real, err := filepath.EvalSymlinks(e.Path); err == nil {
		e.Path = real
	}
	file, before, err := e.open(e.Path)
	if err != nil {
		return "", err
	}
	recipients, declared, err := e.recipients(file)
	if err != nil {
		return "", err
	}
	draftPath := e.Path + ".draft"
	draft, hasDraft, err := e.open(draftPath)
	if err != nil {
		return "", err
	}
	if hasDraft == nil {
		draft = file
	}

	name := strings.TrimSuffix(e.Path, Suffix)
	text, err := runEditor(filepath.Base(name), draft.text)
	if err != nil {
		return "", fmt.Errorf("%w; %s is as it was", err, e.Path)
	}
	problem := e.Check(name, text)
	if now, _ := os.ReadFile(e.Path); problem == nil && !bytes.Equal(now, before) {
		problem = errors.New("it was changed by someone else meanwhile")
	}
	armored := file.armored || before == nil
	switch {
	case problem != nil:
		if err := write(draftPath, text, recipients, armored); err != nil {
			return "", errors.Join(problem, err)
		}
		return "", fmt.Errorf("%w\n%s is as it was. Your text is in %s, encrypted, and the next edit starts from it", problem, e.Path, draftPath)
	// Who can read a file cannot be told from it, so one with declared readers is always written anew.
	case bytes.Equal(text, file.text) && (!declared || before == nil):
		outcome = "Nothing changed."
	default:
		if err := write(e.Path, text, recipients, armored); err != nil {
			return "", err
		}
		outcome = fmt.Sprintf("Encrypted %s to %d keys.", e.Path, len(recipients))
		if len(recipients) == 1 {
			outcome = fmt.Sprintf("Encrypted %s to 1 key.", e.Path)
		}
		if file.readers > len(recipients) {
			outcome += fmt.Sprintf(" It was encrypted to %d.", file.readers)
		}
		if _, _, err := e.open(e.Path); err != nil {
			outcome += "\nWarning: none of them is yours, so you cannot open it again."
		}
	}
	if hasDraft != nil {
		err = os.Remove(draftPath)
	}
	return outcome, err
}

// open returns a file decrypted and as it is, which is nil if there is none.
func (e Edit) open(path string) (file opened, raw []byte, err error) {
	raw, err = lang.ReadLocal(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return file, nil, nil
	case err != nil:
		return file, nil, err
	case !IsEncrypted(raw): // plain text that has been given the name, to be encrypted now
		return opened{text: raw, armored: true}, raw, nil
	}
	file, err = e.Keys.open(raw)
	if err != nil {
		err = fmt.Errorf("decrypt %s: %w", path, err)
	}
	return file, raw, err
}

func (e Edit) recipients(file opened) (all []age.Recipient, declared bool, err error) {
	given := e.Recipients
	if path, err := filepath.Abs(e.Path); given == nil && err == nil {
		for dir := range resource.Ancestors(path) {
			if _, err := os.Stat(filepath.Join(dir, RecipientsFile)); err == nil {
				given = []string{filepath.Join(dir, RecipientsFile)}
				break
			}
		}
	}
	for _, one := range given {
		more, err := readRecipients(one)
		if err != nil {
			return nil, false, err
		}
		all = append(all, more...)
	}
	switch {
	case given != nil:
		return all, true, nil
	case file.readers > 1:
		return nil, false, fmt.Errorf("%s is encrypted to %d keys, and does not say which; list them in %s, or give each with --recipient", e.Path, file.readers, RecipientsFile)
	case file.by.public != nil:
		return []age.Recipient{file.by.public}, false, nil
	}
	if err := e.Keys.load(); err != nil || len(e.Keys.keys) == 0 || e.Keys.keys[0].public == nil {
		return nil, false, cmp.Or(err, fmt.Errorf("there is no key to encrypt to; give one with --recipient, or list them in %s", RecipientsFile))
	}
	return []age.Recipient{e.Keys.keys[0].public}, file.text != nil, nil
}

// readRecipients reads a public key, or a file that has one on each line.
func readRecipients(given string) (all []age.Recipient, err error) {
	text := []byte(given)
	place := func(int) string { return "--recipient" }
	if _, statErr := os.Stat(given); statErr == nil || (!strings.HasPrefix(given, "age1") && !strings.HasPrefix(given, "ssh-")) {
		text, err = lang.ReadLocal(given)
		if err != nil {
			return nil, fmt.Errorf("a recipient is a public key, or a file of them: %w", err)
		}
		text, _ = lang.Normalize(given, text) // what is no text has no keys
		place = func(line int) string { return fmt.Sprintf("%s:%d", given, line) }
	}
	for i, line := range strings.Split(string(text), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if one, err := agessh.ParseRecipient(line); err == nil {
			all = append(all, one)
		} else if more, err := age.ParseRecipients(strings.NewReader(line)); err == nil {
			all = append(all, more...)
		} else {
			return nil, fmt.Errorf("%s: this is no public key; one starts with age1, ssh-ed25519 or ssh-rsa", place(i+1))
		}
	}
	if all == nil {
		return nil, fmt.Errorf("%s holds no public key", given)
	}
	return all, nil
}

// runEditor keeps the plain text in memory where there is such a file system, in a directory of its
// own so that the editor's swap files go with it.
func runEditor(name string, text []byte) ([]byte, error) {
	// The editor gets these too. We outlive it, to clear up.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer signal.Stop(signals)

	dir, err := os.MkdirTemp("/dev/shm", "trueup-secret")
	if err != nil {
		dir, err = os.MkdirTemp("", "trueup-secret")
		if err != nil {
			return nil, err
		}
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, text, 0o600); err != nil {
		return nil, err
	}
	editor := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"), "vi")
	cmd := exec.Command("/bin/sh", "-c", editor+` "$1"`, "editor", path)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("the editor %s failed: %w", editor, err)
	}
	return os.ReadFile(path)
}

// write replaces a file whole.
func write(path string, text []byte, recipients []age.Recipient, armored bool) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".trueup-")
	if err != nil {
		return err
	}
	defer func() {
		_ = file.Close()
		_ = os.Remove(file.Name())
	}()
	mode := fs.FileMode(0o644)
	if old, err := os.Stat(path); err == nil {
		mode = old.Mode().Perm()
	}
	var out io.WriteCloser = nopCloser{file}
	if armored {
		out = armor.NewWriter(file)
	}
	sealed, err := age.Encrypt(out, recipients...)
	if err != nil {
		return err
	}
	_, err = sealed.Write(text)
	if err := errors.Join(err, sealed.Close(), out.Close(), file.Chmod(mode), file.Sync()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }
