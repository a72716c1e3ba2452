package boot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"trueup/internal/clients/fetch"
	"trueup/internal/compat/cloudconfig"
	"trueup/internal/diag"
	"trueup/internal/host"
)

// finish does what comes after all steps. There is no plan on a machine that has no source.
func (b *booter) finish(ctx context.Context, plan *cloudconfig.Plan) {
	if plan != nil {
		b.check("Cannot watch for network cards", b.arrangeUpdates(ctx, plan))
		b.announce(ctx, plan)
	}
	// A part that could not be read may yet ask for it in a later boot.
	powers := plan != nil && (!plan.Broken || plan.Power.Mode != "") && !b.records(false)["power_state"].Done
	if powers {
		b.once("power_state", func() error { return nil }) // beforehand, or a reboot would never end
	}
	b.saveProgress()
	b.status.State = Done
	if plan == nil && b.source == nil {
		b.status.State = Disabled
	} else {
		b.check("Cannot write cloud-init's files", b.publishResult())
	}
	if b.status.Errors != nil {
		b.status.State = Failed
	}
	b.check("Cannot write the status", b.status.write())
	if powers && plan.Power.Mode != "" {
		b.check("The step power_state has failed", b.power(ctx, plan.Power))
	}
}

// announce tells the console, the platform and the user's own server that the machine is there.
func (b *booter) announce(ctx context.Context, plan *cloudconfig.Plan) {
	waiting, cancel := host.UntilStopped(ctx)
	defer cancel()
	b.once("keys_to_console", func() error {
		_ = writeConsole(ctx, consolePath, plan.Console) // a container may have none, or one that nobody reads
		return nil
	})
	b.once("publish_host_keys", func() error {
		if err := b.publishHostKeys(waiting, plan); err != nil { // the machine is as good without
			b.note(diag.Diagnostic{Severity: diag.Warning, Summary: "The platform has not got the SSH host keys", Detail: diag.Sentence(err)})
		}
		return nil
	})
	if plan.PhoneHome.EveryBoot {
		b.check("The step phone_home has failed", phoneHome(waiting, plan, b.instance.InstanceID))
	} else if !plan.Broken || plan.PhoneHome.URL != "" {
		b.once("phone_home", func() error { return phoneHome(waiting, plan, b.instance.InstanceID) })
	}
	b.say(b.finalMessage(plan))
}

func uptime() string {
	text, _ := os.ReadFile("/proc/uptime") // then it is not said
	seconds, _, _ := strings.Cut(string(text), " ")
	return seconds
}

func (b *booter) finalMessage(plan *cloudconfig.Plan) string {
	values := map[string]string{"version": "trueup", "timestamp": time.Now().Format(time.RFC1123Z), "datasource": b.instance.Source, "uptime": uptime()}
	message := cmp.Or(strings.TrimSpace(plan.FinalMessage), "the boot from $datasource has finished after $uptime seconds")
	return regexp.MustCompile(`(?i)\$\{?(version|timestamp|datasource|uptime)\b\}?`).ReplaceAllStringFunc(message, func(name string) string {
		return values[strings.ToLower(strings.Trim(name, "${}"))]
	})
}

func phoneHome(ctx context.Context, plan *cloudconfig.Plan, instanceID string) (err error) {
	if plan.PhoneHome.URL == "" {
		return nil
	}
	known := map[string]string{"instance_id": instanceID, "hostname": plan.Hostname, "fqdn": plan.FQDN}
	form := url.Values{}
	for _, field := range plan.PhoneHome.Fields {
		if kind, isKey := strings.CutPrefix(field, "pub_key_"); isKey && slices.Contains(cloudconfig.PhoneHomeFields, field) {
			key, _ := os.ReadFile(hostKeyPath(kind) + ".pub") // there may be none of that type
			known[field] = string(key)
		}
		form.Set(field, cmp.Or(known[field], "N/A"))
	}
	for try := range max(plan.PhoneHome.Tries, 1) {
		if try > 0 {
			if err := host.Sleep(ctx, 3*time.Second); err != nil {
				return err
			}
		}
		err = post(plan.PhoneHome.URL, form)
		if err == nil {
			return nil
		}
	}
	return fmt.Errorf("post to %s: %w", fetch.Show(plan.PhoneHome.URL), err)
}

func post(address string, form url.Values) error {
	response, err := (&http.Client{Timeout: 10 * time.Second}).PostForm(address, form)
	if err != nil {
		return errors.Unwrap(err) // without the URL, which may hold a token
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return errors.New(response.Status)
	}
	return nil
}

func (b *booter) power(ctx context.Context, p cloudconfig.Power) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	if out, err := b.host.Run(ctx, host.Command{Script: p.Condition}); err != nil || out.Code != 0 {
		return err
	}
	argv := []string{"systemctl", "--no-block", "--message=" + p.Message, p.Mode}
	if p.Minutes > 0 {
		argv = []string{"shutdown", "--" + p.Mode, "--", fmt.Sprint("+", p.Minutes), p.Message}
	}
	_, err := b.host.Output(ctx, host.Tool(argv...))
	return err
}
