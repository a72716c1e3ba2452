package host

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestWhatIsAppendedDuringTheRenameIsCarriedOver(t *testing.T) {
	path := filepath.Join(t.TempDir(), "conf")
	other, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	_, errWrite := other.WriteString("old\n")
	d, name, errOpen := openParent(path)
	if err := errors.Join(errWrite, errOpen); err != nil {
		t.Fatal(err)
	}
	defer d.close()
	old := d.holdOld(name, &Reading{Info: Info{Kind: File, Size: 4}})
	defer old.close()

	errReplace := WriteWhole(path, Put{Content: Bytes([]byte("edited\n"))})
	_, errWrite = other.WriteString("theirs\n")
	if err := errors.Join(errReplace, errWrite, old.carryOver()); err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(path); string(got) != "edited\ntheirs\n" {
		t.Errorf("the file holds %q", got)
	}
}
