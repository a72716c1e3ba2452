package secret

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Rekey encrypts files anew, each to the recipients that an Edit of it would have.
type Rekey struct {
	// Edit has all but the Path.
	Edit
	// Paths are files, and directories in and below which each encrypted file of values counts.
	Paths []string
}

// rekeyed is a file with its new bytes, which are not written yet.
type rekeyed struct {
	path, outcome string
	// after is nil for a file that is left as it is.
	before, after []byte
}

// Run changes all files or none, and says what came of each.
func (r Rekey) Run() (outcome string, err error) {
	var all []rekeyed
	var problems error
	for _, path := range r.Paths {
		found, isNamed, err := encryptedAt(path)
		problems = errors.Join(problems, err)
		for _, path := range found {
			if slices.ContainsFunc(all, func(f rekeyed) bool { return isSameFile(f.path, path) }) {
				continue
			}
			file, err := r.prepare(path, isNamed)
			problems = errors.Join(problems, err)
			all = append(all, file)
		}
	}
	if problems != nil {
		return "", fmt.Errorf("%w\nNo file was changed", problems)
	}
	var outcomes []string
	for i, file := range all {
		if err := file.replace(file.before, file.after); err != nil {
			return "", takeBack(all[:i], err)
		}
		outcomes = append(outcomes, file.outcome)
	}
	return strings.Join(outcomes, "\n"), nil
}

func isSameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB) && filepath.Base(a) == filepath.Base(b)
}

// encryptedAt returns a file, or the files and drafts below a directory.
func encryptedAt(path string) (found []string, isFile bool, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, false, err
	}
	if !info.IsDir() {
		return []string{path}, true, nil
	}
	err = filepath.WalkDir(path+"/", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case !entry.IsDir() && strings.HasSuffix(strings.TrimSuffix(path, draftSuffix), Suffix):
			found = append(found, path)
		}
		return nil
	})
	if err == nil && found == nil {
		err = fmt.Errorf("there is no %s file in or below %s", Suffix, path)
	}
	return found, false, err
}

func (r Rekey) prepare(path string, isNamed bool) (rekeyed, error) {
	e := r.Edit
	var isDraft bool
	e.Path, isDraft = strings.CutSuffix(path, draftSuffix)
	e, err := e.resolved()
	if err != nil {
		return rekeyed{}, err
	}
	result := rekeyed{path: e.Path}
	if isDraft {
		result.path = path
	}
	file, before, err := e.open(result.path)
	if err != nil {
		return result, err
	}
	// Something else that happens to be encrypted with age must not get the readers of the values.
	isValues := isNamed || isDraft || e.Check(e.plainName(), file.text) == nil
	if before == nil || !isValues {
		result.outcome = fmt.Sprintf("Left %s, which is no file of values. Name it to encrypt it too.", path)
		return result, nil
	}
	recipients, mayDiffer, err := e.recipients(file)
	if err != nil {
		return result, err
	}
	if !mayDiffer {
		return result, fmt.Errorf("nothing says whom to encrypt %s to; list the keys in %s, or give each with --recipient", path, RecipientsFile)
	}
	result.before = before
	result.after, err = encrypt(file.text, recipients, file.armored)
	if err != nil {
		return result, err
	}
	e.Path = result.path
	result.outcome = e.describeReaders(len(recipients), file.readers)
	if _, err := e.Keys.open(result.after); err != nil {
		if !r.WithoutMe {
			return result, lockedOut(path)
		}
		result.outcome += " None of them is yours."
	}
	return result, nil
}

// replace writes the file, if it still holds what is expected.
func (f rekeyed) replace(expected, data []byte) error {
	if f.after == nil {
		return nil
	}
	if now, _ := os.ReadFile(f.path); !bytes.Equal(now, expected) {
		return fmt.Errorf("%s was changed by someone else meanwhile", f.path)
	}
	return writeWhole(f.path, data)
}

func takeBack(written []rekeyed, cause error) error {
	var problems error
	for _, file := range written {
		if err := file.replace(file.after, file.before); err != nil {
			problems = errors.Join(problems, fmt.Errorf("%s keeps its new keys: %w", file.path, err))
		}
	}
	if problems != nil {
		return errors.Join(cause, problems)
	}
	return fmt.Errorf("%w\nEvery file is as it was", cause)
}
