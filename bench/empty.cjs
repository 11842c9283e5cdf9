// What bench/startup.ts compares with: a program that does nothing.
process.exitCode = 0;
