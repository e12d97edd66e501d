package stacks

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Frame is one call of a Python function.
type Frame struct {
	// File is a library's path below its folder of packages, or else the whole path.
	File     string `json:"file"`
	Line     int    `json:"line"`
	Function string `json:"function"`
	// Library says that the file belongs to Python itself, or to an installed package.
	Library bool `json:"library,omitempty"`
}

// Frames is a stack, with the innermost frame first.
type Frames []Frame

var libraryFolder = regexp.MustCompile(`^.*/((site|dist)-packages|lib(64)?/python3[.\d]*t?)/`)

// NewFrame returns a frame that knows whether it is a library's.
func NewFrame(file string, line int, function string) Frame {
	folder := libraryFolder.FindString(file)
	return Frame{File: file[len(folder):], Line: line, Function: function, Library: folder != "" || strings.HasPrefix(file, "<frozen ")}
}

// String returns the frame in short, as in "train.py:88 step".
func (f Frame) String() string {
	file := f.File
	if !f.Library {
		file = path.Base(file)
	}
	return fmt.Sprintf("%s:%d %s", file, f.Line, f.Function)
}

func (f Frame) isIn(prefixes []string) bool {
	return f.Library && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(f.File, prefix) })
}

func (f Frame) isOwn() bool { return !f.Library }

// Own returns the innermost frame of the user's own code, and reports whether there is one.
func (frames Frames) Own() (Frame, bool) {
	if i := slices.IndexFunc(frames, Frame.isOwn); i >= 0 {
		return frames[i], true
	}
	return Frame{}, false
}

// entry returns the outermost frame of the user's own code, or else the outermost of all.
func (frames Frames) entry() Frame {
	for _, f := range slices.Backward(frames) {
		if f.isOwn() {
			return f
		}
	}
	return frames[len(frames)-1]
}

// called returns the libraries' frames that the user's innermost frame has led to.
func (frames Frames) called() Frames {
	if i := slices.IndexFunc(frames, Frame.isOwn); i >= 0 {
		return frames[:i]
	}
	return frames
}

// hasCalled reports whether the user's innermost frame has led into one of these files.
func (frames Frames) hasCalled(prefixes ...string) bool {
	return slices.ContainsFunc(frames.called(), func(f Frame) bool { return f.isIn(prefixes) })
}

// sinceFork leaves out the frames that a process of the module multiprocessing has inherited from its parent.
// It reports whether the process is one of those.
func (frames Frames) sinceFork() (Frames, bool) {
	i := slices.IndexFunc(frames, func(f Frame) bool { return f.File == "multiprocessing/process.py" && f.Function == "_bootstrap" })
	if i < 0 {
		return frames, false
	}
	return frames[:i+1], true
}

// collectiveFiles are those in which a rank waits for others. A device that waits for them holds up a backward pass, or a synchronize.
var collectiveFiles = []string{
	"torch/distributed/", "torch/nn/parallel/", "torch/autograd/", "torch/cuda/", "deepspeed/comm/", "horovod/", "jax/experimental/multihost_utils.py",
}

// inEventLoop reports whether the stack waits for coroutines. Those that are suspended have no frames in any thread.
func (frames Frames) inEventLoop() bool { return frames.hasCalled("asyncio/", "uvloop/") }

// hidesAWait reports whether the stack may wait for other ranks, in a call that is not known as a collective.
func (frames Frames) hidesAWait() bool {
	return frames.Collective() == "" && (frames.inEventLoop() || frames.hasCalled("torch/distributed/", "jax/", "tensorflow/"))
}

// Collective names the call in which the stack waits for other ranks, or returns "".
func (frames Frames) Collective() (name string) {
	for _, f := range frames {
		if !f.isIn(collectiveFiles) {
			break
		}
		// The public function is the one that the user knows.
		if name == "" || (name[0] == '_' && f.Function != "wrapper") {
			name = f.Function
		}
	}
	return name
}
