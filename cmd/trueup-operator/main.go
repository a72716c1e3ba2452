// Command trueup-operator rolls states out over the nodes of a Kubernetes cluster. It is both the
// controller and each node's agent, and runs the trueup binary for all that concerns the states.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"

	"trueup/cmd/trueup-operator/internal/agent"
	"trueup/cmd/trueup-operator/internal/controller"
)

func main() {
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	if err := run(ctrl.SetupSignalHandler(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	switch {
	case len(args) > 0 && args[0] == "controller":
		return runController(ctx, args[1:])
	case len(args) > 0 && args[0] == "agent":
		return runAgent(ctx, args[1:])
	}
	return errors.New("give controller or agent; with --help, each lists its flags")
}

// parse adds the flags that both commands have, and returns the cluster and the path of trueup.
func parse(flags *flag.FlagSet, args []string) (*rest.Config, string, error) {
	kubeconfig := flags.String("kubeconfig", os.Getenv("KUBECONFIG"), "the `FILE` to use outside a pod")
	trueup := flags.String("trueup", "trueup", "the `PROGRAM` to run")
	if err := flags.Parse(args); err != nil {
		return nil, "", err
	}
	path, err := exec.LookPath(*trueup)
	if err != nil {
		return nil, "", err
	}
	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		return nil, "", err
	}
	config.QPS = -1 // the API server shares itself out
	return config, path, nil
}

func runController(ctx context.Context, args []string) error {
	var opts controller.Options
	flags := flag.NewFlagSet("controller", flag.ExitOnError)
	flags.StringVar(&opts.Namespace, "namespace", "trueup-system", "the `NAME` of the one that has its lease, Secrets and ConfigMaps")
	flags.StringVar(&opts.MetricsAddress, "metrics-address", ":8080", "where /metrics is served, or 0")
	flags.StringVar(&opts.HealthAddress, "health-address", ":8081", "where /healthz is served, or 0")
	flags.DurationVar(&opts.LeaseDuration, "lease-duration", 30*time.Second, "how long another controller waits after this one has died")
	config, trueup, err := parse(flags, args)
	if err != nil {
		return err
	}
	opts.Trueup = trueup
	return controller.Run(ctx, config, opts)
}

func runAgent(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("agent", flag.ExitOnError)
	node := flags.String("node", os.Getenv("NODE_NAME"), "the `NAME` of this node")
	dir := flags.String("dir", "/var/lib/trueup-agent", "a `DIR` of the host's from which programs can run, mounted at the same path")
	config, trueup, err := parse(flags, args)
	if err != nil {
		return err
	}
	if *node == "" {
		return errors.New("give --node")
	}
	cluster, err := agent.NewCluster(config, *node)
	if err != nil {
		return err
	}
	host, err := agent.OpenHost(*dir, trueup, cluster)
	if err != nil {
		return fmt.Errorf("set up %s: %w", *dir, err)
	}
	(&agent.Agent{Cluster: cluster, Machine: host}).Run(ctx)
	return nil
}
