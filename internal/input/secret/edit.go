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
	"filippo.io/age/armor"

	"trueup/internal/host"
	"trueup/internal/lang"
)

// Edit is one edit of an encrypted file of values.
type Edit struct {
	Path string
	Keys *Keyring
	// Recipients are public keys, or files of them. Without any, the nearest RecipientsFile counts.
	Recipients []string
	// WithoutMe allows recipients that include none of the Keys, for a file that those open now.
	WithoutMe bool
	// Check is given the new text, under the name that tells its format.
	Check func(name string, text []byte) error
}

// Run has the user's editor change the file, and says what came of that.
func (e Edit) Run() (outcome string, err error) {
	e, err = e.resolved()
	if err != nil {
		return "", err
	}
	file, before, err := e.open(e.Path)
	if err != nil {
		return "", err
	}
	recipients, mayDiffer, err := e.recipients(file)
	if err != nil {
		return "", err
	}
	if IsEncrypted(before) {
		if err := e.checkStillMine(recipients); err != nil {
			return "", err
		}
	}
	draft, rawDraft, err := e.open(e.draftPath())
	if err != nil {
		return "", err
	}
	start := file.text
	if rawDraft != nil {
		start = draft.text
	}
	text, err := runEditor(filepath.Base(e.plainName()), start)
	if err != nil {
		return "", fmt.Errorf("%w; %s is as it was", err, e.Path)
	}

	isNew := before == nil
	armored := file.armored || isNew
	if problem := e.checkEdit(text, before); problem != nil {
		if err := write(e.draftPath(), text, recipients, armored); err != nil {
			return "", errors.Join(problem, err)
		}
		return "", fmt.Errorf("%w\n%s is as it was. Your text is in %s, encrypted, and the next edit starts from it", problem, e.Path, e.draftPath())
	}
	outcome = "Nothing changed."
	// Who can read a file cannot be told from it, so one whose readers may differ is always written anew.
	if !bytes.Equal(text, file.text) || (mayDiffer && !isNew) {
		if err := write(e.Path, text, recipients, armored); err != nil {
			return "", err
		}
		outcome = e.describeWrite(len(recipients), file.readers)
	}
	if rawDraft != nil {
		return outcome, os.Remove(e.draftPath())
	}
	return outcome, nil
}

// resolved returns the edit with its path checked, and any link in it followed.
func (e Edit) resolved() (Edit, error) {
	if !strings.HasSuffix(e.Path, Suffix) {
		return e, fmt.Errorf("an encrypted file's name ends in %s, after the extension of its format, as in %s", Suffix, e.Path+Suffix)
	}
	if target, err := filepath.EvalSymlinks(e.Path); err == nil {
		e.Path = target
	}
	return e, nil
}

// plainName is the path without its Suffix, whose extension tells the format.
func (e Edit) plainName() string { return strings.TrimSuffix(e.Path, Suffix) }

const draftSuffix = ".draft"

// draftPath is where an edit that was refused is kept.
func (e Edit) draftPath() string { return e.Path + draftSuffix }

// checkEdit says why text cannot replace the file, which held before when the edit began.
func (e Edit) checkEdit(text, before []byte) error {
	if err := e.Check(e.plainName(), text); err != nil {
		return err
	}
	if now, _ := os.ReadFile(e.Path); !bytes.Equal(now, before) {
		return errors.New("it was changed by someone else meanwhile")
	}
	return nil
}

// describeWrite tells the user who can read the file now.
func (e Edit) describeWrite(readers, readersBefore int) string {
	outcome := e.describeReaders(readers, readersBefore)
	if _, _, err := e.open(e.Path); err != nil {
		outcome += "\nWarning: none of them is yours, so you cannot open it again."
	}
	return outcome
}

func (e Edit) describeReaders(readers, readersBefore int) string {
	outcome := fmt.Sprintf("Encrypted %s to %d keys.", e.Path, readers)
	if readers == 1 {
		outcome = fmt.Sprintf("Encrypted %s to 1 key.", e.Path)
	}
	if readersBefore > readers {
		outcome += fmt.Sprintf(" It was encrypted to %d.", readersBefore)
	}
	return outcome
}

// open returns a file decrypted, and its raw bytes. Those are nil if there is no such file.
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

// runEditor returns text as the user has edited it. The copy is on a file system in memory, if there is
// one, and in a directory of its own so that the editor's swap files go with it.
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

// write encrypts text, and replaces the file at path with it.
func write(path string, text []byte, recipients []age.Recipient, armored bool) error {
	data, err := encrypt(text, recipients, armored)
	if err != nil {
		return err
	}
	return writeWhole(path, data)
}

func writeWhole(path string, data []byte) error {
	put := host.Put{Content: host.Bytes(data)}
	// Only root can give the new file to the old one's owner, who in a shared checkout may be someone
	// else. As for chown, -1 leaves the file to whoever made it.
	if os.Geteuid() != 0 {
		put.Attrs = host.Attrs{UID: new(-1), GID: new(-1)}
	}
	return host.WriteWhole(path, put)
}

// encrypt returns text as a file of age's: binary, or if armored is set as text.
func encrypt(text []byte, recipients []age.Recipient, armored bool) ([]byte, error) {
	var data bytes.Buffer
	var out io.WriteCloser = nopCloser{&data}
	if armored {
		out = armor.NewWriter(&data)
	}
	sealed, err := age.Encrypt(out, recipients...)
	if err != nil {
		return nil, err
	}
	if _, err := sealed.Write(text); err != nil {
		return nil, err
	}
	if err := sealed.Close(); err != nil {
		return nil, err
	}
	if err := out.Close(); err != nil {
		return nil, err
	}
	return data.Bytes(), nil
}

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }
