package cloudconfig

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net/mail"
	"net/textproto"
	"path"
	"strings"
)

func (t *translator) takeMessage(all *parts, p part) error {
	body := bytes.TrimLeft(bytes.TrimPrefix(p.body, []byte("\ufeff")), " \r\n")
	message, err := mail.ReadMessage(bytes.NewReader(body))
	if err != nil {
		return err
	}
	return t.takeMIME(all, p, textproto.MIMEHeader(message.Header), message.Body)
}

// takeMIME adds a MIME entity to a source: each of its parts if it has several, or else its decoded body.
func (t *translator) takeMIME(all *parts, outer part, header textproto.MIMEHeader, body io.Reader) error {
	kind, params, err := mime.ParseMediaType(cmp.Or(header.Get("Content-Type"), "text/plain"))
	if kind == "" {
		return fmt.Errorf("the Content-Type of %s: %w", all.next(outer).name, err)
	}
	outer.depth++
	if strings.HasPrefix(kind, "multipart/") && outer.depth <= maxNesting {
		return t.takeMultipart(all, outer, multipart.NewReader(body, params["boundary"]))
	}
	switch strings.ToLower(strings.TrimSpace(header.Get("Content-Transfer-Encoding"))) {
	case "base64":
		body = base64.NewDecoder(base64.StdEncoding, body)
	case "quoted-printable":
		body = quotedprintable.NewReader(body)
	}
	p := all.next(outer)
	if !t.isForThisMachine(header.Get("Launch-Index")) {
		return nil
	}
	_, disposition, _ := mime.ParseMediaType(header.Get("Content-Disposition")) // most have none
	p.kind = path.Base(kind)
	p.filename = disposition["filename"]
	p.mergeHow = cmp.Or(header.Get("Merge-Type"), header.Get("X-Merge-Type"))
	p.body, err = io.ReadAll(body)
	lacksLastBoundary := errors.Is(err, io.ErrUnexpectedEOF) && header.Get("Content-Transfer-Encoding") != "base64"
	if err != nil && !lacksLastBoundary {
		return fmt.Errorf("%s: %w", p.name, err)
	}
	t.take(all, p)
	return nil
}

func (t *translator) takeMultipart(all *parts, outer part, r *multipart.Reader) error {
	for all.count <= maxParts+1 { // the part beyond the limit reports it
		inner, err := r.NextRawPart()
		if err == io.EOF {
			return nil
		}
		// A wrapped EOF means that the last boundary is missing, which Python forgives.
		if errors.Is(err, io.EOF) && all.count > 0 {
			return nil
		}
		if err != nil {
			return err
		}
		if err := t.takeMIME(all, outer, inner.Header, inner); err != nil {
			t.noteUnreadable(outer, err)
		}
	}
	return nil
}
