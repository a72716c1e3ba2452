package salt

import (
	"slices"
	"strings"

	"trueup/internal/compat/jinja"
	"trueup/internal/lang/lazy"
)

// ruleArguments are those of an iptables state that have yet to become part of its rule.
type ruleArguments struct{ *jinja.Dict }

// take removes an argument, and returns its value or nil.
func (a ruleArguments) take(name string) jinja.Value {
	value := a.Get(jinja.Str(name))
	a.Delete(jinja.Str(name))
	return value
}

func (a ruleArguments) takeText(name string) string { return optionText(a.take(name)) }

// optionText returns a value as iptables gets it: a list has commas, and None is nothing.
func optionText(value jinja.Value) string {
	if value == nil || value == jinja.None {
		return ""
	}
	if list, isList := value.(*jinja.List); isList {
		return strings.Join(jinja.Texts(list), ",")
	}
	return jinja.Text(value)
}

// negation matches what negates a value, or an item of it.
var negation = lazy.Regexp(`(^|,)(?:!|not)\s?`)

// option returns an option with its value, after a ! if the value is negated.
func option(name, value string) string {
	if negation().MatchString(value) {
		return "! " + name + " " + negation().ReplaceAllString(value, "$1")
	}
	return name + " " + value
}

// targetOptions are the options that belong to a rule's target, and so must follow it.
const targetOptions = `add-set addr and-mark and-mask and-tos checksum-fill clamp-mss-to-pmtu clustermac ctevents ctmask del-set delude
dst-pfx ecn-tcp-remove exist expevents gateway hash-init hashmode helper hl-dec hl-inc hl-set hmark-dport-mask hmark-dst-prefix hmark-mod
hmark-offset hmark-proto-mask hmark-rnd hmark-spi-mask hmark-sport-mask hmark-src-prefix hmark-tuple honeypot label led-always-blink led-delay
led-trigger-id local-node log-ip-options log-level log-prefix log-tcp-options log-tcp-sequence log-uid mask new nflog-group nflog-prefix
nflog-range nflog-threshold nfmask nodst notrack on-ip on-port or-mark or-mask or-tos persistent prefix queue-balance queue-bypass
queue-cpu-fanout queue-num random rateest-ewmalog rateest-interval rateest-name reject-with reset restore restore-mark reuse save-mark selctx
set-class set-dscp set-dscp-class set-mac set-mark set-mss set-tos set-xmark shift src-pfx static strip-options tarpit timeout tname to
to-destination to-port to-ports to-source total-nodes tproxy-mark ttl ttl-dec ttl-inc ttl-set type ulog-cprange ulog-nlgroup ulog-prefix
ulog-qthreshold xor-mark xor-tos zone`

// ruleText is a rule that is being put together. The order of its matches is part of what iptables compares, so it is Salt's.
type ruleText struct {
	ruleArguments
	parts []string
}

// move makes an argument an option, if it is given. A module that the option needs is loaded first.
func (r *ruleText) move(argument, name, module string) {
	if value := r.take(argument); value != nil {
		r.load(module)
		r.parts = append(r.parts, option(name, optionText(value)))
	}
}

func (r *ruleText) load(module string) {
	if module != "" && !slices.Contains(r.parts, "-m "+module) {
		r.parts = append(r.parts, "-m "+module)
	}
}

func (r *ruleText) rename(from, to string) {
	if value := r.take(from); value != nil {
		r.Put(to, value)
	}
}

func (r *ruleText) addMatches() {
	matches := r.takeText("match")
	if matches != "policy" {
		r.rename("proto", "protocol")
	}
	r.move("protocol", "-p", "")
	for match := range strings.SplitSeq(matches, ",") {
		if match != "" {
			r.parts = append(r.parts, "-m "+match)
		}
		if slices.Contains([]string{"pknock", "quota2", "recent"}, strings.TrimSpace(match)) {
			r.move("name_", "--name", "")
		}
	}
	r.move("proto", "--proto", "")
	sets := r.take("match-set")
	if one, isText := sets.(jinja.Str); isText {
		sets = jinja.NewList(one)
	}
	if sets != nil {
		for _, set := range jinja.Texts(sets) {
			r.parts = append(r.parts, "-m set "+option("--match-set", set))
		}
	}
}

func (r *ruleText) takeTarget() (parts []string) {
	r.rename("target", "jump")
	for _, name := range append([]string{"j", "jump"}, strings.Fields(targetOptions)...) {
		if value := r.take(name); value != nil {
			text := optionText(value)
			if strings.ContainsAny(text, " \t\n") {
				text = `"` + text + `"`
			}
			parts = append(parts, "--"+name+" "+text)
		}
	}
	return parts
}

// words returns the rule as the arguments of iptables.
func (a ruleArguments) words() []string {
	r := &ruleText{ruleArguments: a}
	r.take("name")
	r.take("runas")
	r.move("if", "-i", "")
	r.move("of", "-o", "")
	r.addMatches()
	r.move("connstate", "--state", "state")
	r.move("dport", "--dport", "")
	r.move("sport", "--sport", "")
	r.move("dports", "--dports", "multiport")
	r.move("sports", "--sports", "multiport")
	if comment := r.take("comment"); comment != nil {
		r.load("comment")
		r.parts = append(r.parts, `--comment "`+jinja.Text(comment)+`"`)
	}
	if optionText(r.Get(jinja.Str("set"))) != "" {
		r.move("set", "--match-set", "")
	}
	target := r.takeTarget()
	for key, value := range r.All() {
		name := "-" + jinja.Text(key)
		if len(name) > 2 {
			name = "-" + name
		}
		r.parts = append(r.parts, option(name, optionText(value)))
	}
	return splitRule(strings.Join(append(r.parts, target...), " "))
}

var (
	ruleWord   = lazy.Regexp(`(?s)(?:[^\s"'\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+`)
	ruleQuoted = lazy.Regexp(`(?s)\\.|'[^']*'|"(?:[^"\\]|\\.)*"`)
)

// splitRule splits a text into words by its spaces and quotes, as a shell would, and expands nothing.
func splitRule(text string) (words []string) {
	if strings.TrimSpace(ruleWord().ReplaceAllString(text, "")) != "" {
		jinja.Fail("a quote is not closed in the rule %s", text)
	}
	for _, word := range ruleWord().FindAllString(text, -1) {
		words = append(words, ruleQuoted().ReplaceAllStringFunc(word, func(quoted string) string {
			switch quoted[0] {
			case '\\':
				return quoted[1:]
			case '"':
				quoted = strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(quoted)
			}
			return quoted[1 : len(quoted)-1]
		}))
	}
	return words
}
