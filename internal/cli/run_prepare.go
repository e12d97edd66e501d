package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"path"
	"path/filepath"
	"slices"
	"strings"

	nodes "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"jobwire.io/jobwire/internal/cli/defaults"
	"jobwire.io/jobwire/internal/cli/folder"
	"jobwire.io/jobwire/internal/cli/submit"
	"jobwire.io/jobwire/internal/gitignore"
	"jobwire.io/jobwire/internal/plan/note"
	"jobwire.io/jobwire/internal/protocol"
)

// prepare does all that needs neither the cluster nor the store, so that a mistake shows at once.
func (r *runner) prepare() error {
	r.isNamed = r.cmd.Flags().Changed("name")
	taken, err := r.store.applyDefaults(r.cmd, r.workdir)
	if len(taken) > 0 {
		r.say("From " + defaults.Name + ": " + strings.Join(taken, " "))
	}
	if err != nil {
		return err
	}
	r.Store = r.store.parsed
	if r.Name == "" {
		absolute, _ := filepath.Abs(r.workdir) // the scan says what is wrong with it
		r.Name = submit.NameAfter(filepath.Base(absolute))
	}
	if err := errors.Join(r.checkResume(), r.passOnVariables(), r.readPatch()); err != nil {
		return err
	}
	if _, err := r.Job(); err != nil {
		return err
	}
	if err := r.scanFolder(); err != nil {
		return err
	}
	// Each trial is one pod.
	if r.Trials == 0 {
		r.Framework = submit.FrameworkOf(r.Command, r.Nodes, func(name string) string {
			script, _ := os.ReadFile(filepath.Join(r.folder.Path, name)) // it may be in the image
			return string(script)
		})
	}
	if err := cmp.Or(r.checkScript(), r.packFolder()); err != nil {
		return err
	}
	r.Origin = r.origin()
	return nil
}

// passOnVariables gives each -e NAME the user's own value.
func (r *runner) passOnVariables() error {
	for i, name := range r.Env {
		if strings.Contains(name, "=") {
			continue
		}
		value, set := os.LookupEnv(name)
		if !set {
			return fmt.Errorf("-e %s: you have no such variable to pass on; write %[1]s=VALUE", name)
		}
		r.Env[i] += "=" + value
	}
	return nil
}

func (r *runner) readPatch() error {
	if r.patchFile == "" {
		return nil
	}
	text, err := os.ReadFile(r.patchFile)
	var document *nodes.Node
	if err == nil {
		document, err = defaults.OnlyDocument(text)
	}
	if err == nil && document != nil {
		text, err = nodes.Marshal(document)
	}
	if err == nil && document != nil {
		r.Patch, err = yaml.YAMLToJSONStrict(text)
	}
	if err != nil {
		return fmt.Errorf("--patch %s: %w", r.patchFile, err)
	}
	return nil
}

func (r *runner) scanFolder() (err error) {
	for _, pattern := range r.include {
		if err := gitignore.Check(pattern); err != nil {
			return fmt.Errorf("--include: %w", err)
		}
	}
	stop := showWaiting(r.cmd.ErrOrStderr(), "Reading the folder")
	r.folder, err = folder.Scan(r.workdir, r.include)
	stop()
	if err != nil {
		return err
	}
	if left := r.folder.LeftOut; len(left) > 0 {
		const named = 10
		names := strings.Join(left[:min(len(left), named)], ", ")
		if len(left) > named {
			names += fmt.Sprintf(" and %d more", len(left)-named)
		}
		r.say("Left out, unless you give --include GLOB: " + names)
	}
	if outside := r.folder.Outside; len(outside) > 0 {
		r.say("Warning: these links lead out of the folder, and are not sent: " + note.Some(outside))
	}
	if r.folder.Has("requirements.txt") && !strings.Contains(r.Setup+strings.Join(r.Command, " "), "requirements.txt") {
		r.say("Hint: nothing installs requirements.txt. If the image lacks those packages, add --setup 'pip install -r requirements.txt'")
	}
	if slices.Contains(strings.Split(r.Image, "/"), "nvidia") && r.Command[0] != nvidiaEntrypoint {
		r.say("Hint: a command takes the place of the image's ENTRYPOINT, in which NVIDIA's images set the driver up. To keep that, start the command with " + nvidiaEntrypoint)
	}
	return nil
}

const nvidiaEntrypoint = "/opt/nvidia/nvidia_entrypoint.sh"

// checkScript refuses a shell's script with Windows' line ends, which fails with words that name no cause.
func (r *runner) checkScript() error {
	name := r.Command[0]
	isGivenToAShell := slices.Contains([]string{"sh", "bash"}, path.Base(name)) && len(r.Command) > 1
	if isGivenToAShell {
		name = r.Command[1]
	}
	if !r.folder.Has(name) {
		return nil
	}
	file, err := os.Open(filepath.Join(r.folder.Path, name))
	if err != nil {
		return err
	}
	defer file.Close()
	const longestLine = 4 << 10
	first, _ := bufio.NewReader(io.LimitReader(file, longestLine)).ReadBytes('\n') // a program may have no line at all
	isScript := isGivenToAShell || bytes.HasPrefix(first, []byte("#!"))
	if isScript && bytes.HasSuffix(first, []byte("\r\n")) {
		return fmt.Errorf("%s has Windows' line ends (CRLF), which Linux takes for part of each line; save it with LF, as dos2unix does", name)
	}
	return nil
}

func (r *runner) origin() protocol.Origin {
	const idLetters, projectBytes = 10, 8
	host, _ := os.Hostname() // the account alone is then all that is known
	who := fmt.Sprint(os.Getuid(), "@", host)
	if account, err := user.Current(); err == nil {
		who = account.Username + "@" + host
	}
	project := sha256.Sum256([]byte(who + "\x00" + r.folder.Path))
	return protocol.Origin{
		ID: strings.ToLower(rand.Text()[:idLetters]), Command: shortened(r.Command), Image: r.Image, Folder: r.checksum, Commit: r.folder.Commit, Changed: r.folder.Changed,
		User: who, Project: fmt.Sprintf("%x", project[:projectBytes]), Trials: r.Trials,
	}
}

// shortened keeps a command within what jobwire.io/origin holds.
func shortened(command []string) []string {
	const most, kept = 8 << 10, 1 << 10
	if len(protocol.Encode(command)) <= most {
		return command
	}
	return []string{protocol.Shorten(strings.Join(command, " "), kept) + "…"}
}
