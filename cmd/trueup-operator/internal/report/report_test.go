package report

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestAReportIsBoundedAndKeepsItsFailure(t *testing.T) {
	d := &Document{Command: "apply"}
	for range 5000 {
		d.Resources = append(d.Resources, resource{Address: "file.x", Status: "changed", Reason: strings.Repeat("€", 5000)})
		d.Diagnostics = append(d.Diagnostics, diagnostic{Severity: "warning", Detail: strings.Repeat("€", 5000)})
	}
	d.Resources = append(d.Resources, resource{Address: "service.x", Status: "failed", Error: "it is down"})
	r := d.Bounded()
	text, err := json.Marshal(r)
	if err != nil || len(text) > 26<<10 || !utf8.ValidString(r.Notes[0]) {
		t.Errorf("it has %d bytes: %v", len(text), err)
	}
	if r.Resources[0].Detail != "it is down" || len(r.Resources)+r.Omitted != 5001 {
		t.Errorf("it starts with %s, and has %d and %d more", r.Resources[0].Address, len(r.Resources), r.Omitted)
	}
}
