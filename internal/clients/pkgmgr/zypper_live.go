package pkgmgr

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"io"
)

// maxZypperLine bounds what is kept of a line that has not ended.
const maxZypperLine = 64 << 10

// zypperWords passes on the messages and the steps in zypper's XML, as lines of text.
type zypperWords struct {
	to   io.Writer
	rest []byte
	// last is the latest that was passed on. A step is repeated for each percent.
	last string
}

func newZypperWords(to io.Writer) io.Writer { return &zypperWords{to: to} }

func (z *zypperWords) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		if len(z.rest) < maxZypperLine {
			z.rest = append(z.rest, piece...)
		}
		if !bytes.HasSuffix(piece, []byte("\n")) {
			break
		}
		text := wordsOf(z.rest)
		z.rest = z.rest[:0]
		if text != "" && text != z.last {
			z.last = text
			_, _ = io.WriteString(z.to, text+"\n") // zypper goes on, whether or not that is seen
		}
	}
	return len(p), nil
}

// wordsOf returns "" for a line that is not one whole message or step.
func wordsOf(line []byte) string {
	var element struct {
		XMLName xml.Name
		Name    string `xml:"name,attr"`
		Text    string `xml:",chardata"`
	}
	if xml.Unmarshal(line, &element) != nil || (element.XMLName.Local != "message" && element.XMLName.Local != "progress") {
		return ""
	}
	return cmp.Or(element.Name, element.Text)
}
