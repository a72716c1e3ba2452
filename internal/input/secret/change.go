package secret

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// Text returns what the file holds, and the name that tells its format.
func (e Edit) Text() (name string, text []byte, err error) {
	file, raw, err := e.open(e.Path)
	if err == nil && raw == nil {
		err = fmt.Errorf("there is no file %s", e.Path)
	}
	return e.plainName(), file.text, err
}

// Change is Run with a function for the editor. That is given the name that tells the format.
func (e Edit) Change(change func(name string, text []byte) ([]byte, error)) (outcome string, err error) {
	e, err = e.resolved()
	if err != nil {
		return "", err
	}
	// Two changes at once would each start from a text that lacks the other's.
	dir, err := os.Open(filepath.Dir(e.Path))
	if err != nil {
		return "", err
	}
	defer dir.Close()
	_ = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX) // without locks, checkEdit still notices most of that
	if _, err := os.Lstat(e.draftPath()); err == nil {
		return "", fmt.Errorf("%s holds an unfinished edit, which would take this change back; finish it with trueup secret edit, or remove it", e.draftPath())
	}
	file, before, err := e.open(e.Path)
	if err != nil {
		return "", err
	}
	recipients, mayDiffer, err := e.recipients(file)
	if err != nil {
		return "", err
	}
	text, err := change(e.plainName(), file.text)
	if err == nil {
		err = e.checkEdit(text, before)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", e.Path, err)
	}
	// New readers alone are for Rekey, so that a script that runs again leaves no new bytes to commit.
	if bytes.Equal(text, file.text) && IsEncrypted(before) && (!mayDiffer || e.Recipients == nil) {
		return "Nothing changed.", nil
	}
	if before != nil {
		if err := e.checkStillMine(recipients); err != nil {
			return "", err
		}
	}
	if e.Recipients != nil && len(recipients) < file.readers {
		return "", fmt.Errorf("%s is encrypted to %d keys, and --recipient gives only %d; give them all, or take readers away with trueup secret rekey",
			e.Path, file.readers, len(recipients))
	}
	if err := write(e.Path, text, recipients, file.armored || before == nil); err != nil {
		return "", err
	}
	return e.describeWrite(len(recipients), file.readers), nil
}
