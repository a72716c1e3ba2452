package statedir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"trueup/internal/host"
)

// FormatVersion is the version of every JSON file that trueup keeps. A backup, a download or a
// fetched tree is the file's own bytes, so its version is in its path.
const FormatVersion = 1

// ErrLaterFormat is wrapped by the error for a file that a later release has written.
var ErrLaterFormat = errors.New("which a newer trueup wrote; upgrade this one")

// ErrDamaged is wrapped by the error for a document that is not what trueup would have written.
var ErrDamaged = errors.New("is damaged")

// Header starts every versioned file. A document embeds it, and a file of lines has it as its first.
type Header struct {
	FormatVersion int `json:"format_version"`
}

func (h *Header) stamp() { h.FormatVersion = FormatVersion }

// Document is a pointer to a struct that embeds a Header.
type Document interface{ stamp() }

// refuseLater is the one refusal of a later format. It looks at the version alone, since the rest of a later format may have any shape.
func refuseLater(path string, data []byte) error {
	var h Header
	if json.Unmarshal(data, &h) == nil && h.FormatVersion > FormatVersion {
		return fmt.Errorf("%s has format version %d, %w", path, h.FormatVersion, ErrLaterFormat)
	}
	return nil
}

// Read reads a document, and reports whether there is one.
func Read(path string, into Document) (found bool, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if err := refuseLater(path, data); err != nil {
		return false, err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return false, fmt.Errorf("%s %w: %w", path, ErrDamaged, err)
	}
	return true, nil
}

// Write writes a document that only its owner may read.
func Write(path string, doc Document) error {
	doc.stamp()
	data, err := json.Marshal(doc)
	if err != nil {
		return err
	}
	return replace(path, append(data, '\n'), 0o600, "")
}

// Publish writes a document for every user to read.
func Publish(path string, doc Document) error {
	doc.stamp()
	data, err := json.MarshalIndent(doc, "", " ")
	if err != nil {
		return err
	}
	return replace(path, append(data, '\n'), 0o644, "")
}

// replace leaves the old content or the new, whenever the power goes. It leaves alone a file that is right.
func replace(path string, data []byte, mode uint32, stageIn string) error {
	if have, err := os.ReadFile(path); err == nil && bytes.Equal(have, data) {
		return nil
	}
	return host.WriteWhole(path, host.Put{Content: host.Bytes(data), Attrs: host.Attrs{Mode: &mode}, StageIn: stageIn})
}

// CloudFactsPath is where a boot leaves what it has learnt of the machine. Every user may read it, so
// it is not in a state directory.
const CloudFactsPath = "/var/lib/cloud/instance/facts.json"

type cloudFacts struct {
	Header
	host.Cloud
}

// ReadCloud returns what the last boot has learnt, which may be nothing.
func ReadCloud() (host.Cloud, error) {
	var facts cloudFacts
	_, err := Read(CloudFactsPath, &facts)
	return facts.Cloud, err
}

// PublishCloud keeps what a boot has learnt.
func PublishCloud(cloud host.Cloud) error { return Publish(CloudFactsPath, &cloudFacts{Cloud: cloud}) }
