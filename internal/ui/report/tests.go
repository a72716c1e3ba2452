package report

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"trueup/internal/diag"
	"trueup/internal/event"
)

// Tests writes a line for each test, with the reasons of those that have failed.
func Tests(w io.Writer, r *event.TestReport) error {
	s := StyleFor(w)
	var text strings.Builder
	for _, test := range r.Tests {
		status := s.paint(green, "pass")
		if !test.Passed {
			status = s.paint(red, "fail")
		}
		fmt.Fprintf(&text, "%s  %s %s\n", status, s.paint(bold, Printable(test.Name)), s.paint(faint, fmt.Sprintf("(%s:%d)", Printable(test.File), test.Line)))
		for _, failure := range test.Failures {
			text.WriteString(s.diagnostic(failure))
		}
	}
	if len(r.Tests) > 0 {
		fmt.Fprintf(&text, "\nTests: %d passed, %d failed.\n", r.Summary.Passed, r.Summary.Failed)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

type junitSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suites []*junitSuite `xml:"testsuite"`
}

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	File    string        `xml:"file,attr,omitempty"`
	Line    int           `xml:"line,attr,omitempty"`
	Seconds float64       `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit returns the report as JUnit's XML, with a suite for each file. What has kept tests from running is a case with an error.
func JUnit(r *event.TestReport) ([]byte, error) {
	var all junitSuites
	for _, test := range r.Tests {
		all.add(junitCase{
			Name: test.Name, Class: test.File, File: test.File, Line: test.Line, Seconds: float64(test.DurationMS) / 1000, Failure: problemOf(test.Failures),
		})
	}
	if diag.HasErrors(r.Diagnostics) {
		all.add(junitCase{Name: "reading the tests", Class: "trueup", Error: problemOf(r.Diagnostics)})
	}
	data, err := xml.MarshalIndent(all, "", "  ")
	return fmt.Appendf(nil, "%s%s\n", xml.Header, data), err
}

func (all *junitSuites) add(c junitCase) {
	if len(all.Suites) == 0 || all.Suites[len(all.Suites)-1].Name != c.Class {
		all.Suites = append(all.Suites, &junitSuite{Name: c.Class})
	}
	suite := all.Suites[len(all.Suites)-1]
	suite.Cases = append(suite.Cases, c)
	for _, counts := range []*junitCounts{&all.junitCounts, &suite.junitCounts} {
		counts.Tests++
		if c.Failure != nil {
			counts.Failures++
		}
		if c.Error != nil {
			counts.Errors++
		}
	}
}

func problemOf(diags []diag.Diagnostic) *junitProblem {
	if len(diags) == 0 {
		return nil
	}
	detail, _, _ := strings.Cut(diags[0].Detail, "\n")
	problem := &junitProblem{Message: diags[0].Summary + ": " + detail}
	for _, d := range diags {
		problem.Text += Style{}.diagnostic(d)
	}
	return problem
}
