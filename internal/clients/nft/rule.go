package nft

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"trueup/internal/lang/lazy"
	"trueup/internal/resource"
)

// The chains and the actions.
const (
	Input   = "input"
	Forward = "forward"

	Accept = "accept"
	Drop   = "drop"
	Reject = "reject"
)

// Rule is what a firewall_rule declares, under its arguments' names. A nil list matches anything, and an
// empty one nothing. Its JSON is a stored format.
type Rule struct {
	Name         string   `json:"-"`
	Comment      string   `json:"comment,omitzero"`
	Chain        string   `json:"chain"`
	Action       string   `json:"action"`
	Order        int      `json:"order,omitzero"`
	Protocol     []string `json:"protocol,omitzero"`
	Port         []string `json:"port,omitzero"`
	From         []string `json:"from,omitzero"`
	To           []string `json:"to,omitzero"`
	Interface    []string `json:"interface,omitzero"`
	OutInterface []string `json:"out_interface,omitzero"`
}

var interfaceName = lazy.Regexp(`^[A-Za-z0-9_.@+-]{1,15}$|^[A-Za-z0-9_.@+-]{1,14}\*$`)

// CheckValues checks each value on its own. Only a rule that has passed can be rendered.
func (r Rule) CheckValues() error {
	var errs []error
	each := func(arg string, values []string, check func(string) error) {
		for _, value := range values {
			if err := check(value); err != nil {
				errs = append(errs, resource.BadArg(arg, "%v", err))
			}
		}
	}
	isText := func(text string) error {
		if strings.ContainsFunc(text, unicode.IsControl) {
			return errors.New("it cannot hold a newline or another control character")
		}
		return nil
	}
	isAddress := func(text string) error {
		_, err := parseAddresses(text)
		return err
	}
	isInterface := func(text string) error {
		if !interfaceName().MatchString(text) {
			return fmt.Errorf(`%q is not an interface's name, or the start of one such as "veth*"`, text)
		}
		return nil
	}
	each("name", []string{r.Name}, isText)
	each("comment", []string{r.Comment}, isText)
	each("from", r.From, isAddress)
	each("to", r.To, isAddress)
	each("interface", r.Interface, isInterface)
	each("out_interface", r.OutInterface, isInterface)
	each("protocol", r.Protocol, func(text string) error {
		_, err := protocolNumbers(text)
		return err
	})
	each("port", slices.DeleteFunc(slices.Clone(r.Port), func(text string) bool { return text == SSH }), func(text string) error {
		_, err := parsePorts(text)
		return err
	})
	return errors.Join(errs...)
}

// Check checks a rule that has been read from a file.
func (r Rule) Check() error {
	switch {
	case r.Chain != Input && r.Chain != Forward:
		return fmt.Errorf("%q is not a chain", r.Chain)
	case !isAction(r.Action):
		return fmt.Errorf("%q is not an action", r.Action)
	case r.Port != nil && r.ProtocolWithoutPorts() != "":
		return fmt.Errorf("%s has no ports", r.ProtocolWithoutPorts())
	}
	return r.CheckValues()
}

func isAction(text string) bool { return text == Accept || text == Drop || text == Reject }

// ProtocolWithoutPorts returns one of the rule's protocols that has no ports, or "".
func (r Rule) ProtocolWithoutPorts() string {
	for _, protocol := range r.Protocol {
		if protocol != "tcp" && protocol != "udp" && protocol != "sctp" {
			return protocol
		}
	}
	return ""
}

// MixesFamilies reports whether no packet could have both one of its sources and one of its destinations.
func (r Rule) MixesFamilies() bool {
	return len(r.From) > 0 && len(r.To) > 0 && r.addressMatches() == nil
}

// IsForLoopback reports whether it names the loopback interface or one of its addresses.
func (r Rule) IsForLoopback() bool {
	return slices.Contains(r.Interface, "lo") || slices.ContainsFunc(slices.Concat(r.From, r.To), func(text string) bool {
		found, _ := parseAddresses(text) // a faulty one is not loopback
		return found.first.IsLoopback()
	})
}

// MatchesNothing reports whether one of its lists is empty.
func (r Rule) MatchesNothing() bool { return len(r.lines()) == 0 }

// TakesOver reports whether the rule takes the place of the one that keeps a port of sshd's open to everyone.
func (r Rule) TakesOver(sshd []int) bool {
	return r.takesOverSSH() || slices.ContainsFunc(r.singlePorts(), func(port int) bool { return slices.Contains(sshd, port) })
}

func (r Rule) acceptsTCP() bool {
	return r.Chain == Input && r.Action == Accept && slices.Contains(r.portProtocols(), "tcp")
}

func (r Rule) takesOverSSH() bool { return r.acceptsTCP() && slices.Contains(r.Port, SSH) }

// singlePorts returns the TCP ports that the rule accepts by their own numbers. A range that happens to
// have sshd's port in it says nothing of who may log in.
func (r Rule) singlePorts() (ports []int) {
	for _, text := range r.Port {
		if port, err := strconv.Atoi(text); err == nil && r.acceptsTCP() {
			ports = append(ports, port)
		}
	}
	return ports
}

func (r Rule) portProtocols() []string {
	if r.Protocol == nil {
		return []string{"tcp"}
	}
	return slices.Compact(slices.Sorted(slices.Values(r.Protocol)))
}

// lines returns the rule in nft's words: a line for each combination that one line cannot hold.
func (r Rule) lines() []string {
	lines := []string{""}
	for _, choices := range [][]string{
		interfaceMatches("iifname", r.Interface), interfaceMatches("oifname", r.OutInterface), r.addressMatches(), r.serviceMatches(),
	} {
		var longer []string
		for _, line := range lines {
			for _, choice := range choices {
				longer = append(longer, line+choice)
			}
		}
		lines = longer
	}
	for i := range lines {
		lines[i] += r.Action + r.comment()
	}
	return lines
}

// The functions that follow return alternatives, each empty or ending in a space.

func interfaceMatches(key string, names []string) (choices []string) {
	if names == nil {
		return []string{""}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		choices = append(choices, key+` "`+name+`" `)
	}
	return choices
}

func (r Rule) addressMatches() (choices []string) {
	if r.From == nil && r.To == nil {
		return []string{""}
	}
	for _, family := range []string{"ip", "ip6"} {
		from := addressSet(r.From, family)
		to := addressSet(r.To, family)
		if (r.From != nil && from == nil) || (r.To != nil && to == nil) {
			continue
		}
		choice := ""
		if from != nil {
			choice += family + " saddr " + set(from) + " "
		}
		if to != nil {
			choice += family + " daddr " + set(to) + " "
		}
		choices = append(choices, choice)
	}
	return choices
}

func (r Rule) serviceMatches() (choices []string) {
	if r.Port == nil && r.Protocol == nil {
		return []string{""}
	}
	if r.Port == nil {
		var all []int
		for _, protocol := range r.Protocol {
			numbers, _ := protocolNumbers(protocol) // it has been checked
			all = append(all, numbers...)
		}
		if all == nil {
			return nil
		}
		return []string{"meta l4proto " + set(spellNumbers(all)) + " "}
	}
	for _, protocol := range r.portProtocols() {
		if slices.Contains(r.Port, SSH) {
			choices = append(choices, protocol+" dport @sshd ")
		}
		if ports := portSet(r.Port); ports != nil {
			choices = append(choices, protocol+" dport "+set(ports)+" ")
		}
	}
	return choices
}

// comment fits the name and the comment into what nft takes: 128 bytes, with no way to write a double quote.
func (r Rule) comment() string {
	text := r.Name
	if r.Comment != "" {
		text += ": " + r.Comment
	}
	text = strings.ReplaceAll(text, `"`, "'")
	return ` comment "` + strings.ToValidUTF8(text[:min(len(text), 127)], "") + `"`
}
