// SPDX-License-Identifier: MIT
// The subcommands of `vtpu`. Each takes its own name as argv[0], and returns the exit status.
#ifndef VTPU_CLI_COMMANDS_H
#define VTPU_CLI_COMMANDS_H

int command_run(int argc, char **argv);
int command_compile(int argc, char **argv);
int command_disassemble(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_explain(int argc, char **argv);
int command_dump(int argc, char **argv);
int command_exec(int argc, char **argv);
int command_fault(int argc, char **argv);
int command_settings(int argc, char **argv);
int command_smi(int argc, char **argv);

#endif
